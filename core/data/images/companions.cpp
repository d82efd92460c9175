#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "data/file_names.h"
#include "data/images/listing_steps.h"

namespace halftune {
namespace {

// OneTrainer keeps the mask of a.jpg beside it, as a-masklabel.png.
constexpr std::string_view mask_label = "-masklabel";

bool is_labelled_mask(const fs::path& file) {
  return ascii_lower(file.stem().string()).ends_with(mask_label) && looks_like_image(file);
}

// Of the image that a companion is for, without an extension.
std::string accompanied_name(const fs::path& companions, const fs::path& companion) {
  std::string name = without_extension(name_inside(companions, companion));
  if (is_labelled_mask(companion)) name.resize(name.size() - mask_label.size());
  return name;
}

std::string loose_stem(const std::string& name) { return loose_name(name.substr(name.rfind('/') + 1)); }

fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool holds(const fs::path& outer, const fs::path& inner) {
  const fs::path real = real_path(outer);
  return std::ranges::mismatch(real, real_path(inner)).in1 == real.end();
}

// Those of `files` that lie in a folder of `others`, by whatever links either is reached.
std::unordered_set<std::string> in_folders_of(const std::vector<fs::path>& files,
                                              const std::vector<fs::path>& others) {
  std::unordered_map<std::string, std::string> real_folders;
  const auto real_folder = [&](const fs::path& file) {
    const auto [entry, is_new] = real_folders.try_emplace(file.parent_path());
    if (is_new) entry->second = real_path(entry->first);
    return entry->second;
  };
  std::unordered_set<std::string> folders;
  for (const fs::path& other : others) folders.insert(real_folder(other));
  std::unordered_set<std::string> found;
  for (const fs::path& file : files) {
    if (folders.contains(real_folder(file))) found.insert(file);
  }
  return found;
}

void warn_of_unused_masks(const fs::path& folder, const std::vector<fs::path>& files,
                          std::vector<std::string>& warnings) {
  std::vector<std::string> unused;
  for (const fs::path& file : files) {
    if (is_labelled_mask(file)) unused.push_back(name_inside(folder, file));
  }
  add_grouped_warning(warnings, folder, "masks are not used", unused,
                      "To use them, set dataset.masks to this folder.");
}

std::string without_outer_word(const std::string& name, std::string_view words) {
  const std::size_t start = name.rfind('/') + 1;
  const std::size_t first = name.find_first_of("_-. ", start);
  if (first == std::string::npos) return name;
  const std::size_t last = name.find_last_of("_-. ");
  if (is_one_of(ascii_lower(name.substr(last + 1)), words)) return name.substr(0, last);
  if (!is_one_of(ascii_lower(name.substr(start, first - start)), words)) return name;
  return name.substr(0, start) + name.substr(first + 1);
}

// x/a.jpg and y/a.jpg cannot both own a.png, and neither owns the other's companion.
template <typename CompanionKey, typename ImageKey>
void assign_by(const CompanionKey& companion_key, const ImageKey& key_of, const fs::path& companions,
               std::vector<fs::path>& unclaimed, fs::path ListedImage::* member,
               std::vector<ListedImage>& images) {
  std::unordered_map<std::string, std::vector<fs::path>> offered;
  for (const fs::path& file : unclaimed)
    offered[companion_key(accompanied_name(companions, file))].push_back(file);
  std::unordered_map<std::string, std::set<std::string>> asking;
  for (const ListedImage& image : images) {
    const std::string name = without_extension(image.name);
    if ((image.*member).empty()) asking[key_of(name)].insert(name);
  }
  std::unordered_set<std::string> claimed;
  for (ListedImage& image : images) {
    if (!(image.*member).empty()) continue;
    const std::string key = key_of(without_extension(image.name));
    if (offered[key].size() != 1 || asking[key].size() != 1) continue;
    image.*member = offered[key].front();
    claimed.insert(image.*member);
  }
  std::erase_if(unclaimed, [&](const fs::path& file) { return claimed.contains(file); });
}

// `kind` is the setting's name.
std::vector<fs::path> set_companions_apart(const fs::path& folder, const fs::path& companions,
                                           const char* kind, std::vector<fs::path>& files,
                                           std::vector<std::string>& warnings) {
  std::error_code unknown;
  if (!fs::is_directory(companions, unknown)) {
    throw InputError(companions.string(), ": is not a folder. Set dataset.", kind,
                     " to the folder that holds the ", kind, ".");
  }
  std::vector<fs::path> found =
      fs::equivalent(companions, folder, unknown) ? files : visible_files(companions, warnings);
  if (holds(companions, folder)) {
    const auto own = in_folders_of(found, files);
    std::erase_if(found, [&](const fs::path& file) { return own.contains(file) && !is_labelled_mask(file); });
  } else {
    const auto inside = in_folders_of(files, found);
    std::erase_if(files, [&](const fs::path& file) { return inside.contains(file); });
  }
  std::erase_if(found, [](const fs::path& file) { return !looks_like_image(file); });
  return found;
}

}  // namespace

std::vector<fs::path> set_masks_apart(const fs::path& folder, const fs::path& masks,
                                      std::vector<fs::path>& files, std::vector<std::string>& warnings) {
  std::vector<fs::path> mask_files;
  if (masks.empty()) {
    warn_of_unused_masks(folder, files, warnings);
  } else {
    mask_files = set_companions_apart(folder, masks, "masks", files, warnings);
  }
  std::erase_if(files, is_labelled_mask);
  // OneTrainer's other companion of an image, for inpainting.
  std::erase_if(
      files, [](const fs::path& file) { return ascii_lower(file.stem().string()).ends_with("-condlabel"); });
  return mask_files;
}

std::vector<fs::path> set_controls_apart(const fs::path& folder, const ControlFolder& controls,
                                         std::vector<fs::path>& files, std::vector<std::string>& warnings) {
  if (controls.path.empty()) return {};
  if (std::error_code unknown; fs::equivalent(controls.path, folder, unknown)) {
    throw InputError(controls.path.string(), ": holds the images themselves. Set dataset.", controls.key(),
                     " to a folder of its own.");
  }
  std::vector<fs::path> control_files =
      set_companions_apart(folder, controls.path, controls.key(), files, warnings);
  std::erase_if(control_files, is_labelled_mask);
  return control_files;
}

std::string without_role(const std::string& name) {
  return without_outer_word(
      name,
      "mask matte alpha inpaint cond condition conditioning control hint canny edge edges hed depth normal "
      "pose openpose seg line lineart scribble sketch source input thumb thumbnail");
}

std::string without_target(const std::string& name) { return without_outer_word(name, "target"); }

void assign_companions(const fs::path& companions, const std::vector<fs::path>& companion_files,
                       fs::path ListedImage::* member, std::vector<ListedImage>& images) {
  if (companion_files.empty()) return;
  NameIndex whole_names;
  NameIndex accompanied_names;
  for (std::size_t number = 0; number < companion_files.size(); ++number) {
    whole_names.add(name_inside(companions, companion_files[number]), number);
    accompanied_names.add(accompanied_name(companions, companion_files[number]), number);
  }
  std::vector<fs::path> unclaimed = companion_files;
  for (ListedImage& image : images) {
    std::optional<std::size_t> found = whole_names.find(image.name);
    if (!found) found = accompanied_names.find(image.name);  // a.jpg.png
    if (!found) found = accompanied_names.find(without_extension(image.name));
    if (!found) continue;
    image.*member = companion_files[*found];
    unclaimed[*found].clear();
  }
  std::erase(unclaimed, fs::path());
  assign_by(loose_stem, loose_stem, companions, unclaimed, member, images);
  assign_by(without_role, without_target, companions, unclaimed, member, images);
  assign_by([](const std::string& name) { return loose_stem(without_role(name)); },
            [](const std::string& name) { return loose_stem(without_target(name)); }, companions, unclaimed,
            member, images);
}

}  // namespace halftune
