#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "data/images/image_list.h"

namespace halftune {

bool is_caption_file(const fs::path& file);
// A README or a licence.
bool is_about_the_dataset(const fs::path& file);

// Gives each image its caption file among the folder's `files`, and what that says.
void read_caption_files(const fs::path& folder, const std::vector<fs::path>& files,
                        const std::string& encoding, std::vector<ListedImage>& images,
                        std::vector<std::string>& warnings);

// People often choose images/, and not the folder that holds it and captions/. For images that still have
// no caption.
void read_captions_beside(const fs::path& folder, const std::string& encoding,
                          std::vector<ListedImage>& images, std::vector<std::string>& warnings);

// Gives each image its row of a table, and takes the tables that it has read or warned of out of `files`.
// Call it once the caption files are read: a table that is named as one of captions and cannot be read throws
// InputError only if an image under it has none.
void read_caption_tables(const fs::path& folder, std::vector<fs::path>& files, const std::string& encoding,
                         std::vector<ListedImage>& images, std::vector<std::string>& warnings);

// Masks and controls: images that go with a dataset's images by name, and are never trained on.

// These take every companion out of a dataset's `files`, and return those of the folder `masks` or
// `controls`, which may be empty. They throw InputError if that folder cannot serve.
std::vector<fs::path> set_masks_apart(const fs::path& folder, const fs::path& masks,
                                      std::vector<fs::path>& files, std::vector<std::string>& warnings);
std::vector<fs::path> set_controls_apart(const fs::path& folder, const ControlFolder& controls,
                                         std::vector<fs::path>& files, std::vector<std::string>& warnings);

// Without the word that says what a companion is: "x/a" for "x/a_mask", "x/a.depth" and "x/canny-a".
std::string without_role(const std::string& name);
// Likewise for the image that it goes with, as a_target does with a_source.
std::string without_target(const std::string& name);

// Sets that member of each image to the companion at its own path, or else the only one with its stem, with
// or without such a word.
void assign_companions(const fs::path& companions, const std::vector<fs::path>& companion_files,
                       fs::path ListedImage::* member, std::vector<ListedImage>& images);

// Takes out the images whose place shows that they are not the subject's: regularization images, another
// trainer's samples, splits for testing, masks and controls. A lone folder of controls is paired with the
// rest, and all others are named in warnings. So are those that stay, because a name only suggests as much.
void set_side_images_apart(const fs::path& folder, const std::vector<fs::path>& files,
                           std::vector<ListedImage>& images, std::vector<std::string>& warnings);

// Enough to tell what it is about. Empty for what cannot be read, or is no regular file.
std::string opening_of(const fs::path& file);

// Those of a folder's files that are no image or caption file, and are not known to be harmless.
std::vector<fs::path> unexplained_files(const fs::path& folder, const std::vector<fs::path>& files);

void warn_of_unused_files(const fs::path& folder, const std::vector<fs::path>& unused,
                          const std::vector<ListedImage>& images, std::vector<std::string>& warnings);

}  // namespace halftune
