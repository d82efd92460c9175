#include "import/subfolders.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "data/file_names.h"
#include "data/images/image_list.h"
#include "import/report.h"
#include "project/project.h"

namespace halftune {
namespace {

TextList names_nested_in(const fs::path& named, const SourceFolders& source) {
  std::set<std::string> names;
  for (const auto* folders : {&source.trained, &source.left_out}) {
    for (const NamedFolder& other : *folders) {
      if (lies_inside(other.named, named)) names.insert(shown_text(other.named.string()));
    }
  }
  return {names.begin(), names.end()};
}

// Those whose images another dataset has, or none may have.
std::vector<fs::path> folders_of_others(const fs::path& named, const SourceFolders& source,
                                        const std::map<fs::path, FolderPlace>& places) {
  const fs::path& own = places.at(named).path;
  std::vector<fs::path> folders;
  folders.reserve(places.size());
  for (const auto& other : places) folders.push_back(other.second.path);
  for (const NamedFolder& other : source.left_out) {
    folders.push_back(other.found);
    if (lies_inside(other.named, named)) folders.push_back(own / other.named.lexically_relative(named));
  }
  std::erase_if(folders, [&](const fs::path& folder) { return !lies_inside(folder, own); });
  return folders;
}

struct SortedImages {
  TextList direct;
  TextList of_others;
  TextList deeper;
};

SortedImages sort_images(const DatasetSettings& dataset, const std::vector<fs::path>& others) {
  SortedImages sorted;
  try {
    for (const fs::path& image : image_files(dataset.path, dataset.masks, dataset.controls)) {
      const std::string name = name_inside(dataset.path, image);
      if (std::ranges::any_of(others, [&](const fs::path& other) { return lies_inside(image, other); })) {
        sorted.of_others.push_back(name);
      } else {
        (image.parent_path() == dataset.path ? sorted.direct : sorted.deeper).push_back(name);
      }
    }
  } catch (const InputError&) {
    return {};  // A check of the project names the cause.
  }
  return sorted;
}

// `room` is what the project file has left for such lists, in bytes.
std::string exclude_within(DatasetSettings& dataset, TextList names, std::size_t& room) {
  constexpr std::size_t around_each_name = 8;
  std::size_t size = 0;
  for (const std::string& name : names) size += name.size() + around_each_name;
  if (size > room) {
    return concat("its subfolders hold ", names.size(), " images that the source did not read from it, too ",
                  "many for dataset.exclude. Move those subfolders out, or Halftune trains on them.");
  }
  room -= size;
  std::ranges::sort(names);
  dataset.exclude = std::move(names);
  return concat("Halftune reads subfolders, so dataset.exclude lists the images that the source did not ",
                "read from this folder: ", first_few(dataset.exclude), ".");
}

}  // namespace

std::vector<std::string> exclude_subfolders(std::vector<DatasetSettings>& datasets,
                                            const SourceFolders& source,
                                            const std::map<fs::path, FolderPlace>& places) {
  std::vector<std::string> warnings;
  std::size_t room = largest_project_file / 2;
  for (const Subset& subset : source.subsets) {
    DatasetSettings& dataset = datasets[subset.dataset];
    const fs::path& named = source.trained[subset.dataset].named;
    const auto warn = [&](const std::string& text) {
      warnings.push_back(
          concat("dataset.", subset.dataset, ", ", shown_text(dataset.path.string()), ": ", text));
    };
    if (!places.contains(named)) {
      if (const TextList nested = names_nested_in(named, source); !nested.empty()) {
        warn(concat("Halftune reads subfolders, so this dataset also trains on ", first_few(nested),
                    ". Move them out, or import again with the images."));
      }
      continue;
    }
    auto [direct, unwanted, deeper] = sort_images(dataset, folders_of_others(named, source, places));
    const bool keeps_deeper = subset.reads_subfolders || places.at(named).is_replacement ||
                              subset.image_count == static_cast<double>(direct.size() + deeper.size());
    if (!keeps_deeper && !direct.empty()) {
      unwanted.insert(unwanted.end(), deeper.begin(), deeper.end());
    } else if (!keeps_deeper && !deeper.empty()) {
      warn("it has images only in subfolders, which sd-scripts does not read. Halftune trains on them.");
    }
    if (unwanted.empty()) continue;
    warn(exclude_within(dataset, std::move(unwanted), room));
    if (direct.empty() && deeper.empty()) warn("it has no images of its own. Remove this dataset.");
  }
  return warnings;
}

}  // namespace halftune
