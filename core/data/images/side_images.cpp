#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/hub_id.h"
#include "base/strings.h"
#include "data/file_names.h"
#include "data/images/listing_steps.h"

namespace halftune {
namespace {

enum class SideKind { regularization_images, samples, split, masks, controls, thumbnails };

struct Verdict {
  SideKind kind;
  bool is_sure;  // Otherwise the name is only suggestive, and the folder trains.
};

using Words = std::vector<std::string>;

// "Reg Images" and "reg_imgs" are "reg".
std::string folder_word(const fs::path& folder) {
  std::string word = ascii_lower(folder.filename().string());
  std::erase_if(word, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  for (const std::string_view ending : {"images", "image", "imgs", "img", "pictures", "data", "maps"}) {
    if (word.ends_with(ending) && word != ending) return word.substr(0, word.size() - ending.size());
  }
  return word;
}

// Without those that any folder of images may have.
Words telling_words(const fs::path& folder) {
  Words words = words_of_name(spaced_at_capitals(folder.filename()));
  std::erase_if(words, [](const std::string& word) {
    return is_one_of(word, "images image imgs img pictures photos data dataset set split maps map");
  });
  return words;
}

bool any_is_one_of(const Words& words, std::string_view wanted) {
  return std::ranges::any_of(words, [&](const std::string& word) { return is_one_of(word, wanted); });
}

// As kohya's "10_masks", whose name is a caption.
bool is_numbered(const fs::path& folder) {
  const std::string name = folder.filename();
  const std::size_t digits = name.find_first_not_of("0123456789");
  return digits > 0 && digits != std::string::npos && name[digits] == '_';
}

// With a star for each of the `splits`: the same for ball_train and ball_val. Empty if it has none.
fs::path split_pattern(const fs::path& folder, std::string_view splits) {
  if (is_one_of(folder_word(folder), splits)) return folder.parent_path() / "*";
  Words words = telling_words(folder);
  if (is_numbered(folder) || !any_is_one_of(words, splits)) return {};
  std::ranges::replace_if(words, [&](const std::string& word) { return is_one_of(word, splits); }, "*");
  return folder.parent_path() / join(words, " ");
}

bool lies_under(const ListedImage& image, const fs::path& inner) {
  return image.name.starts_with(inner.native() + "/");
}

// A folder of photos of masks is no folder of masks: companions are named after other images.
bool accompanies_others(const fs::path& inner, const std::vector<ListedImage>& images) {
  std::unordered_set<std::string> outside;
  std::unordered_set<std::string> outside_plain;
  for (const ListedImage& image : images) {
    if (lies_under(image, inner)) continue;
    outside.insert({image.path.stem(), image.path.filename()});
    outside_plain.insert(without_target(image.path.stem()));
  }
  std::ptrdiff_t balance = 0;
  for (const ListedImage& image : images) {
    if (!lies_under(image, inner)) continue;
    const std::string stem = image.path.stem();
    const bool follows = outside.contains(stem) ||
                         (image.written_caption().empty() && outside_plain.contains(without_role(stem)));
    balance += follows ? 1 : -1;
  }
  return balance > 0;
}

// Judges the folders inside a dataset by their names and their neighbours.
class FolderJudge {
 public:
  FolderJudge(const fs::path& folder, const std::vector<fs::path>& files,
              const std::vector<ListedImage>& images)
      : images_(images) {
    for (const fs::path& file : files) {
      if (has_weights_extension(file.native()))
        with_weights_.insert(fs::path(name_inside(folder, file)).parent_path());
    }
    for (const ListedImage& image : images) {
      const fs::path own = fs::path(image.name).parent_path();
      with_images_.insert(own);
      for (fs::path above = own; !above.empty() && folders_.insert(above).second;
           above = above.parent_path()) {
        training_patterns_.insert(split_pattern(above, "train training"));
        plain_names_.insert(above.parent_path() / folder_word(above));
        if (is_numbered(above)) captions_.insert(join(telling_words(above), " "));
      }
    }
  }

  // An outer one comes before those inside it.
  const std::set<fs::path>& folders() const { return folders_; }

  std::optional<Verdict> verdict_on(const fs::path& inner) const {
    for (const auto judge : {&FolderJudge::as_regularization_images, &FolderJudge::as_samples,
                             &FolderJudge::as_split, &FolderJudge::as_companions}) {
      if (const std::optional<Verdict> verdict = (this->*judge)(inner)) return verdict;
    }
    return std::nullopt;
  }

 private:
  bool lies_beside(const fs::path& inner, std::string_view names) const {
    return std::ranges::any_of(split(names, ' '), [&](const std::string& name) {
      return plain_names_.contains(inner.parent_path() / name);
    });
  }

  std::optional<Verdict> as_regularization_images(const fs::path& inner) const {
    const std::string word = folder_word(inner);
    if (is_one_of(word, "reg regs regularization regularisation") ||
        (word == "class" && ascii_lower(inner.filename().string()) != word)) {
      return Verdict{SideKind::regularization_images, true};
    }
    Words words = telling_words(inner);
    const bool is_spelled_out = any_is_one_of(words, "regularization regularisation");
    if (!is_spelled_out && !any_is_one_of(words, "reg regs")) return std::nullopt;
    // Reg is a name too, but not in reg_ball beside img/20_sks ball.
    std::erase_if(words, [](const std::string& one) { return is_one_of(one, "reg regs"); });
    const bool names_class =
        lies_beside(inner, "img image images") &&
        (words.empty() || std::ranges::any_of(captions_, [&](const std::string& caption) {
           return caption.ends_with(" " + join(words, " ")) && !is_one_of("reg", caption);
         }));
    return Verdict{SideKind::regularization_images, !is_numbered(inner) && (is_spelled_out || names_class)};
  }

  std::optional<Verdict> as_samples(const fs::path& inner) const {
    if (!is_one_of(folder_word(inner), "sample samples")) return std::nullopt;
    const fs::path above = inner.parent_path();
    const auto is_for_results = [](const fs::path& part) {
      return is_one_of(folder_word(part), "model models output outputs workspace log logs");
    };
    return Verdict{SideKind::samples,
                   with_weights_.contains(above) || std::ranges::any_of(above, is_for_results)};
  }

  std::optional<Verdict> as_split(const fs::path& inner) const {
    const fs::path pattern =
        split_pattern(inner, "test tests testing val valid validation eval evaluation dev holdout heldout");
    if (pattern.empty()) return std::nullopt;
    if (training_patterns_.contains(pattern)) return Verdict{SideKind::split, true};
    if (pattern.filename() != "*" && !lies_beside(inner, "train training")) return std::nullopt;
    return Verdict{SideKind::split, false};
  }

  std::optional<Verdict> as_companions(const fs::path& inner) const {
    constexpr std::string_view masks = "mask masks";
    constexpr std::string_view controls =
        "conditioning condition conditions cond control controls controlnet hint hints canny depth openpose";
    constexpr std::string_view thumbnails = "thumb thumbs thumbnail thumbnails";
    // A subject's own images are sorted under such words too.
    constexpr std::string_view maybe_controls =
        "source sources input inputs edge edges hed pose poses normal normals seg segmentation lineart "
        "scribble scribbles sketch sketches matte mattes alpha";
    const Words words = telling_words(inner);
    const auto is_just = [&](std::string_view names) { return is_one_of(folder_word(inner), names); };
    if (is_just(masks)) return Verdict{SideKind::masks, accompanies_others(inner, images_)};
    if (is_just(controls) || (is_just("source sources input inputs") && lies_beside(inner, "target targets")))
      return Verdict{SideKind::controls, accompanies_others(inner, images_)};
    if (is_numbered(inner) ||
        !any_is_one_of(words, concat(masks, " ", controls, " ", thumbnails, " ", maybe_controls)) ||
        !accompanies_others(inner, images_)) {
      return std::nullopt;
    }
    if (is_just(thumbnails)) return Verdict{SideKind::thumbnails, with_images_.contains(inner.parent_path())};
    return Verdict{SideKind::controls, false};
  }

  const std::vector<ListedImage>& images_;
  std::set<fs::path> folders_;
  std::set<fs::path> plain_names_;  // of the folders, as folder_word spells them
  std::set<fs::path> with_weights_;
  std::set<fs::path> with_images_;
  std::set<fs::path> training_patterns_;
  std::set<std::string> captions_;  // of the numbered folders
};

std::pair<const char*, const char*> finding_and_remedy(SideKind kind) {
  switch (kind) {
    case SideKind::regularization_images:
      return {"folders of regularization images are left out",
              "To use one, add it as a dataset with prior = true, or give it to init as --class-pictures."};
    case SideKind::samples:
      return {"folders of a trainer's samples are left out", "To train on one, add it as a dataset."};
    case SideKind::split:
      return {"splits that are not for training are left out", "To train on one, add it as a dataset."};
    case SideKind::masks:
      return {"folders of masks are not used", "To use one, set dataset.masks to it."};
    case SideKind::thumbnails:
      return {"folders of thumbnails are left out", "To train on one, add it as a dataset."};
    case SideKind::controls:
      break;
  }
  return {"folders of controls are not used", "To use one, set dataset.controls to it."};
}

// As a_mask.png beside a.jpg.
void set_suffixed_masks_apart(const fs::path& folder, std::vector<ListedImage>& images,
                              std::vector<std::string>& warnings) {
  std::unordered_set<std::string> stems;
  for (const ListedImage& image : images) stems.insert(without_extension(image.name));
  std::vector<std::string> masks;
  std::vector<std::string> doubtful;
  std::erase_if(images, [&](const ListedImage& image) {
    const std::string stem = without_extension(image.name);
    const std::string plain = without_role(stem);
    if (plain == stem || !image.written_caption().empty() || !stems.contains(plain)) return false;
    const bool is_mask = stem.starts_with(plain) && ascii_lower(stem.substr(plain.size() + 1)) == "mask";
    (is_mask ? masks : doubtful).push_back(image.name);
    return is_mask;
  });
  add_grouped_warning(
      warnings, folder, "images that are named as another's mask are not used", masks,
      "For a mask, name it NAME-masklabel.png and set dataset.masks. Give any other a caption.");
  add_grouped_warning(warnings, folder, "images train, though they are named like another's control or mask",
                      doubtful,
                      "Move out those that do not show the subject, and give the others a caption.");
}

}  // namespace

void set_side_images_apart(const fs::path& folder, const std::vector<fs::path>& files,
                           std::vector<ListedImage>& images, std::vector<std::string>& warnings) {
  const FolderJudge judge(folder, files, images);
  std::map<SideKind, std::vector<std::string>> found;
  std::vector<fs::path> controls;
  std::vector<std::string> doubtful;
  for (const fs::path& inner : judge.folders()) {
    const std::optional<Verdict> verdict = judge.verdict_on(inner);
    if (!verdict) continue;
    const auto inside = [&](const ListedImage& image) { return lies_under(image, inner); };
    if (std::ranges::all_of(images, inside) || std::ranges::none_of(images, inside)) continue;
    (verdict->is_sure ? found[verdict->kind] : doubtful).push_back(inner);
    if (!verdict->is_sure) continue;
    for (const ListedImage& image : images) {
      if (verdict->kind == SideKind::controls && inside(image)) controls.push_back(image.path);
    }
    std::erase_if(images, inside);
  }
  const auto has_control = [](const ListedImage& image) { return !image.control.empty(); };
  if (found[SideKind::controls].size() == 1 && std::ranges::none_of(images, has_control)) {
    assign_companions(folder / found[SideKind::controls].front(), controls, &ListedImage::control, images);
    if (std::ranges::any_of(images, has_control)) found.erase(SideKind::controls);
  }
  for (const auto& [kind, names] : found) {
    const auto [finding, remedy] = finding_and_remedy(kind);
    add_grouped_warning(warnings, folder, finding, names, remedy);
  }
  add_grouped_warning(warnings, folder,
                      "folders train as the subject, though their names suggest another use", doubtful,
                      "Move out those that do not show the subject, and rename the others.");
  set_suffixed_masks_apart(folder, images, warnings);
}

}  // namespace halftune
