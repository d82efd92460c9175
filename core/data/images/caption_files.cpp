#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/images/captions.h"
#include "data/images/listing_steps.h"

namespace halftune {
namespace {

NameIndex index_caption_files(const fs::path& folder, const std::vector<fs::path>& files,
                              const std::vector<ListedImage>& images) {
  std::unordered_set<std::string> image_names;
  for (const ListedImage& image : images) image_names.insert({image.name, without_extension(image.name)});
  NameIndex index;
  // Backwards, so that a.txt comes before a.TXT.
  for (std::size_t number = files.size(); number-- > 0;) {
    if (!is_caption_file(files[number])) continue;
    const std::string extension = extension_of(files[number]);
    const std::string stem = without_extension(name_inside(folder, files[number]));
    // a.txt is the caption of A.jpg only where there is no a.jpg.
    image_names.contains(stem) ? index.add_exactly(stem + extension, number)
                               : index.add(stem + extension, number);
  }
  return index;
}

void read_into(ListedImage& image, const fs::path& file, const std::string& encoding) {
  image.caption_file = file;
  try {
    image.caption = read_caption(file, encoding);
  } catch (const EncodingError& error) {
    image.problem = error.what();
    image.misencoded = true;
  } catch (const InputError& error) {
    image.problem = error.what();
  }
}

bool is_folder_of_captions(const fs::path& folder) {
  return is_one_of(ascii_lower(folder.filename().string()), "caption captions text texts txt tags prompts");
}

// Captions that are kept in a folder of their own, such as captions/ beside images/, go by their stems.
void read_separate_captions(const fs::path& folder, const std::vector<fs::path>& files,
                            const std::string& encoding, std::vector<ListedImage>& images,
                            std::vector<bool>& matched) {
  std::unordered_map<std::string, std::vector<std::size_t>> offered;
  for (std::size_t number = 0; number < files.size(); ++number) {
    const fs::path& file = files[number];
    if (!matched[number] && is_caption_file(file) &&
        !fs::path(name_inside(folder, file)).parent_path().empty() &&
        is_folder_of_captions(file.parent_path())) {
      offered[file.stem()].push_back(number);
    }
  }
  if (offered.empty()) return;
  std::unordered_map<std::string, int> asking;
  for (const ListedImage& image : images) ++asking[image.path.stem()];
  for (ListedImage& image : images) {
    const std::vector<std::size_t>& numbers = offered[image.path.stem()];
    if (numbers.size() != 1 || asking[image.path.stem()] != 1) continue;
    if (!image.caption.empty() || !image.problem.empty()) continue;
    matched[numbers.front()] = true;
    read_into(image, files[numbers.front()], encoding);
  }
}

}  // namespace

bool is_caption_file(const fs::path& file) {
  const std::string extension = extension_of(file);
  return extension == ".txt" || extension == ".caption";
}

bool is_about_the_dataset(const fs::path& file) {
  const std::string stem = ascii_lower(file.stem().string());
  return stem.starts_with("readme") || stem.starts_with("licen");
}

void read_caption_files(const fs::path& folder, const std::vector<fs::path>& files,
                        const std::string& encoding, std::vector<ListedImage>& images,
                        std::vector<std::string>& warnings) {
  const NameIndex index = index_caption_files(folder, files, images);
  std::vector<bool> matched(files.size());
  std::vector<std::string> passed_over;
  for (ListedImage& image : images) {
    image.caption_file = fs::path(image.path).replace_extension(".txt");
    const std::string stem = without_extension(image.name);
    for (const std::string& name :
         {image.name + ".txt", image.name + ".caption", stem + ".txt", stem + ".caption"}) {
      const auto number = index.find(name);
      if (!number) continue;
      matched[*number] = true;
      if (image.caption.empty() && image.problem.empty()) {
        read_into(image, files[*number], encoding);
      } else if (extension_of(files[*number]) != extension_of(image.caption_file)) {
        passed_over.push_back(name_inside(folder, files[*number]));
      }
    }
  }

  read_separate_captions(folder, files, encoding, images, matched);

  std::vector<std::string> strays;
  for (std::size_t number = 0; number < files.size(); ++number) {
    const fs::path& file = files[number];
    if (!matched[number] && is_caption_file(file) && !is_about_the_dataset(file)) {
      strays.push_back(name_inside(folder, file));
    }
  }
  add_grouped_warning(warnings, folder, "caption files are passed over for another of the same image",
                      passed_over, "Keep only the kind that should train.");
  add_grouped_warning(warnings, folder, "caption files match no image", strays,
                      "Put each beside its image, under the same name.");
}

void read_captions_beside(const fs::path& folder, const std::string& encoding,
                          std::vector<ListedImage>& images, std::vector<std::string>& warnings) {
  std::error_code unknown;
  std::set<fs::path> neighbours;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder / "..", unknown)) {
    if (is_folder_of_captions(entry.path()) && !fs::equivalent(entry.path(), folder, unknown))
      neighbours.insert(entry.path());
  }
  // Beside cats/ and dogs/, captions/1.txt may be for either.
  const bool are_its_own = is_one_of(ascii_lower(own_name(folder)), "image images img imgs pictures photos");
  for (const fs::path& neighbour : neighbours) {
    std::vector<std::string> unread;
    for (ListedImage& image : images) {
      const std::string name = neighbour / image.path.lexically_relative(folder);
      const std::string stem = without_extension(name);
      for (const std::string& file : {name + ".txt", name + ".caption", stem + ".txt", stem + ".caption"}) {
        if (!image.written_caption().empty() || !image.problem.empty()) break;
        if (!fs::is_regular_file(file, unknown)) continue;
        are_its_own ? read_into(image, file, encoding) : unread.push_back(name_inside(neighbour, file));
      }
    }
    add_grouped_warning(warnings, neighbour, "lies outside the dataset, and seems to hold its captions",
                        unread, concat("To train on them, move it into ", folder.string(), "."));
  }
}

}  // namespace halftune
