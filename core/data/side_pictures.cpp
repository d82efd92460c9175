#include "data/side_pictures.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/hub_id.h"
#include "base/strings.h"
#include "data/companions.h"
#include "data/file_names.h"

namespace halftune {
namespace {

enum class SideKind { class_pictures, samples, split, masks, controls };

bool is_one_of(const std::string& name, std::string_view names) {
  return concat(" ", names, " ").find(concat(" ", name, " ")) != std::string::npos;
}

// "Reg Images" and "reg_imgs" are "reg".
std::string folder_word(const fs::path& folder) {
  std::string word = ascii_lower(folder.filename().string());
  std::erase_if(word, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  for (const std::string_view ending : {"images", "image", "imgs", "img", "pictures", "data", "maps"}) {
    if (word.ends_with(ending) && word != ending) return word.substr(0, word.size() - ending.size());
  }
  return word;
}

// Judges the folders inside a dataset by their names and their neighbours.
class FolderJudge {
 public:
  FolderJudge(const fs::path& folder, const std::vector<fs::path>& files,
              const std::vector<ListedPicture>& pictures) {
    for (const fs::path& file : files) {
      if (has_weights_extension(file.native()))
        with_weights_.insert(fs::path(name_inside(folder, file)).parent_path());
    }
    for (const ListedPicture& picture : pictures) {
      for (fs::path above = fs::path(picture.name).parent_path(); !above.empty();
           above = above.parent_path()) {
        if (!folders_.insert(above).second) break;
        if (is_one_of(folder_word(above), "train training")) with_training_split_.insert(above.parent_path());
      }
    }
  }

  // An outer one comes before those inside it.
  const std::set<fs::path>& folders() const { return folders_; }

  std::optional<SideKind> kind_of(const fs::path& inner) const {
    const std::string word = folder_word(inner);
    const fs::path above = inner.parent_path();
    const auto is_for_results = [](const fs::path& part) {
      return is_one_of(folder_word(part), "model models output outputs workspace log logs");
    };
    if (is_one_of(word, "reg regs regularization regularisation") ||
        (word == "class" && ascii_lower(inner.filename().string()) != word)) {
      return SideKind::class_pictures;
    }
    if (is_one_of(word, "sample samples") &&
        (with_weights_.contains(above) || std::ranges::any_of(above, is_for_results))) {
      return SideKind::samples;
    }
    if (is_one_of(word, "test testing val valid validation eval dev") && with_training_split_.contains(above))
      return SideKind::split;
    if (is_one_of(word, "mask masks")) return SideKind::masks;
    if (is_one_of(word,
                  "conditioning condition conditions cond control controls hint hints canny depth openpose"))
      return SideKind::controls;
    return std::nullopt;
  }

 private:
  std::set<fs::path> folders_;
  std::set<fs::path> with_weights_;
  std::set<fs::path> with_training_split_;
};

bool lies_under(const ListedPicture& picture, const fs::path& inner) {
  return picture.name.starts_with(inner.native() + "/");
}

// A folder of photos of masks is no folder of masks: companions are named after other pictures.
bool accompanies_others(const fs::path& inner, const std::vector<ListedPicture>& pictures) {
  std::unordered_set<std::string> outside;
  for (const ListedPicture& picture : pictures) {
    if (!lies_under(picture, inner)) outside.insert({picture.path.stem(), picture.path.filename()});
  }
  std::ptrdiff_t balance = 0;
  for (const ListedPicture& picture : pictures) {
    if (lies_under(picture, inner)) balance += outside.contains(picture.path.stem()) ? 1 : -1;
  }
  return balance > 0;
}

std::pair<const char*, const char*> finding_and_remedy(SideKind kind) {
  switch (kind) {
    case SideKind::class_pictures:
      return {"folders of regularization images are left out",
              "To use one, add it as a dataset with prior = true, or give it to init as --class-pictures."};
    case SideKind::samples:
      return {"folders of a trainer's samples are left out", "To train on one, add it as a dataset."};
    case SideKind::split:
      return {"splits that are not for training are left out", "To train on one, add it as a dataset."};
    case SideKind::masks:
      return {"folders of masks are not used", "To use one, set dataset.masks to it."};
    case SideKind::controls:
      break;
  }
  return {"folders of controls are not used", "To use one, set dataset.controls to it."};
}

// As a_mask.png beside a.jpg.
void set_suffixed_masks_apart(const fs::path& folder, std::vector<ListedPicture>& pictures,
                              std::vector<std::string>& warnings) {
  std::unordered_set<std::string> stems;
  for (const ListedPicture& picture : pictures) stems.insert(without_extension(picture.name));
  std::vector<std::string> masks;
  std::erase_if(pictures, [&](const ListedPicture& picture) {
    const std::string stem = without_extension(picture.name);
    const std::size_t cut = stem.find_last_of("_-.");
    const bool is_mask = cut != std::string::npos && ascii_lower(stem.substr(cut + 1)) == "mask" &&
                         picture.written_caption().empty() && stems.contains(stem.substr(0, cut));
    if (is_mask) masks.push_back(picture.name);
    return is_mask;
  });
  add_grouped_warning(
      warnings, folder, "pictures that are named as another's mask are not used", masks,
      "For a mask, name it NAME-masklabel.png and set dataset.masks. Give any other a caption.");
}

}  // namespace

void set_side_pictures_apart(const fs::path& folder, const std::vector<fs::path>& files,
                             std::vector<ListedPicture>& pictures, std::vector<std::string>& warnings) {
  const FolderJudge judge(folder, files, pictures);
  std::map<SideKind, std::vector<std::string>> found;
  std::vector<fs::path> controls;
  for (const fs::path& inner : judge.folders()) {
    const std::optional<SideKind> kind = judge.kind_of(inner);
    if (!kind) continue;
    const auto inside = [&](const ListedPicture& picture) { return lies_under(picture, inner); };
    if (std::ranges::all_of(pictures, inside) || std::ranges::none_of(pictures, inside)) continue;
    if ((kind == SideKind::masks || kind == SideKind::controls) && !accompanies_others(inner, pictures))
      continue;
    found[*kind].push_back(inner);
    for (const ListedPicture& picture : pictures) {
      if (kind == SideKind::controls && inside(picture)) controls.push_back(picture.path);
    }
    std::erase_if(pictures, inside);
  }
  const auto has_control = [](const ListedPicture& picture) { return !picture.control.empty(); };
  if (found[SideKind::controls].size() == 1 && std::ranges::none_of(pictures, has_control)) {
    assign_companions(folder / found[SideKind::controls].front(), controls, &ListedPicture::control,
                      pictures);
    found.erase(SideKind::controls);
  }
  for (const auto& [kind, names] : found) {
    const auto [finding, remedy] = finding_and_remedy(kind);
    add_grouped_warning(warnings, folder, finding, names, remedy);
  }
  set_suffixed_masks_apart(folder, pictures, warnings);
}

}  // namespace halftune
