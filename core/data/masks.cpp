#include "data/masks.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "data/file_names.h"
#include "data/folder_walk.h"

namespace halftune {
namespace {

// OneTrainer keeps the mask of a.jpg beside it, as a-masklabel.png.
constexpr std::string_view mask_label = "-masklabel";

bool is_labelled_mask(const fs::path& file) {
  return ascii_lower(file.stem().string()).ends_with(mask_label) && looks_like_picture(file);
}

// Of the picture that a mask is for, without an extension.
std::string masked_name(const fs::path& masks, const fs::path& mask) {
  std::string name = without_extension(name_inside(masks, mask));
  if (is_labelled_mask(mask)) name.resize(name.size() - mask_label.size());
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

// x/a.jpg and y/a.jpg cannot both own a.png, and neither owns the other's mask.
void assign_by_stem(const fs::path& masks, const std::vector<fs::path>& unclaimed,
                    std::vector<ListedPicture>& pictures) {
  std::unordered_map<std::string, std::vector<fs::path>> offered;
  for (const fs::path& mask : unclaimed) offered[loose_stem(masked_name(masks, mask))].push_back(mask);
  std::unordered_map<std::string, std::set<std::string>> asking;
  for (const ListedPicture& picture : pictures) {
    const std::string name = without_extension(picture.name);
    if (picture.mask.empty()) asking[loose_stem(name)].insert(name);
  }
  for (ListedPicture& picture : pictures) {
    if (!picture.mask.empty()) continue;
    const std::string stem = loose_stem(without_extension(picture.name));
    if (offered[stem].size() == 1 && asking[stem].size() == 1) picture.mask = offered[stem].front();
  }
}

}  // namespace

std::vector<fs::path> set_masks_apart(const fs::path& folder, const fs::path& masks,
                                      std::vector<fs::path>& files, std::vector<std::string>& warnings) {
  std::vector<fs::path> mask_files;
  std::error_code unknown;
  if (masks.empty()) {
    warn_of_unused_masks(folder, files, warnings);
  } else if (!fs::is_directory(masks, unknown)) {
    throw InputError(masks.string(),
                     ": is not a folder. Set dataset.masks to the folder that holds the masks.");
  } else if (holds(masks, folder)) {
    mask_files = fs::equivalent(masks, folder, unknown) ? files : visible_files(masks, warnings);
    const auto own = in_folders_of(mask_files, files);
    std::erase_if(mask_files,
                  [&](const fs::path& file) { return own.contains(file) && !is_labelled_mask(file); });
  } else {
    mask_files = visible_files(masks, warnings);
    const auto inside = in_folders_of(files, mask_files);
    std::erase_if(files, [&](const fs::path& file) { return inside.contains(file); });
  }
  std::erase_if(files, is_labelled_mask);
  // OneTrainer's other companion of a picture, for inpainting.
  std::erase_if(
      files, [](const fs::path& file) { return ascii_lower(file.stem().string()).ends_with("-condlabel"); });
  std::erase_if(mask_files, [](const fs::path& file) { return !looks_like_picture(file); });
  return mask_files;
}

void assign_masks(const fs::path& masks, const std::vector<fs::path>& mask_files,
                  std::vector<ListedPicture>& pictures) {
  if (mask_files.empty()) return;
  NameIndex whole_names;
  NameIndex masked_names;
  for (std::size_t number = 0; number < mask_files.size(); ++number) {
    whole_names.add(name_inside(masks, mask_files[number]), number);
    masked_names.add(masked_name(masks, mask_files[number]), number);
  }
  std::vector<fs::path> unclaimed = mask_files;
  for (ListedPicture& picture : pictures) {
    std::optional<std::size_t> found = whole_names.find(picture.name);
    if (!found) found = masked_names.find(picture.name);  // a.jpg.png
    if (!found) found = masked_names.find(without_extension(picture.name));
    if (!found) continue;
    picture.mask = mask_files[*found];
    unclaimed[*found].clear();
  }
  std::erase(unclaimed, fs::path());
  assign_by_stem(masks, unclaimed, pictures);
}

}  // namespace halftune
