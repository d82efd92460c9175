#include "data/dataset.h"

#include <set>
#include <utility>

#include "base/error.h"
#include "data/buckets.h"
#include "data/dataset_warnings.h"
#include "data/picture_facts.h"
#include "data/picture_list.h"

namespace halftune {
namespace {

constexpr std::size_t most_explained_pictures = 20;

// Throws InputError.
std::string control_hash_of(const ListedPicture& listed, Size size, const fs::path& controls) {
  if (controls.empty()) return "";
  if (listed.control.empty()) {
    throw InputError(controls.string(), ": holds no control for ", listed.name,
                     ". Add one of that path and name, with any picture extension.");
  }
  const PictureFacts control = picture_facts(listed.control);
  if (!have_same_shape(size, control.size)) {
    throw InputError(listed.control.string(), ": is ", control.size.width, "x", control.size.height,
                     ", another shape than its picture's ", size.width, "x", size.height,
                     ". Make it from the whole, upright picture.");
  }
  return control.content_hash;
}

// With the size of its mask. Throws InputError.
std::pair<Picture, Size> examine(const ListedPicture& listed, const DatasetRequest& request) {
  if (!listed.problem.empty()) throw InputError(listed.problem);
  const PictureFacts facts = picture_facts(listed.path);
  const PictureFacts mask = listed.mask.empty() ? PictureFacts() : picture_facts(listed.mask);
  Picture picture{.path = listed.path,
                  .caption = listed.training_caption(request.trigger),
                  .size = facts.size,
                  .bucket = nearest_bucket(request.buckets, facts.size),
                  .repeats = listed.repeats,
                  .folder = listed.folder,
                  .content_hash = facts.content_hash,
                  .own_caption = listed.caption_in_use(),
                  .mask = listed.mask,
                  .mask_hash = mask.content_hash,
                  .control = listed.control,
                  .control_hash = control_hash_of(listed, facts.size, request.controls)};
  return {std::move(picture), mask.size};
}

std::string why_none_is_usable(bool any_listed, const std::vector<std::string>& problems,
                               const std::vector<std::string>& warnings) {
  if (!problems.empty()) return "The first problem: " + problems.front();
  if (any_listed) return "All are left out by dataset.exclude. Include one again.";
  if (!warnings.empty()) return "The first problem: " + warnings.front();
  return "Put JPEG, PNG or WebP files in it, or choose another folder.";
}

}  // namespace

PictureSet scan_pictures(const DatasetRequest& request, const std::stop_token& stop) {
  PictureSet set;
  std::vector<ListedPicture> all =
      list_pictures(request.folder, set.warnings, request.masks, request.controls, request.encoding);
  if (request.ignores)
    std::erase_if(all, [&](const ListedPicture& listed) { return request.ignores(listed.path); });
  const std::set<std::string> left_out(request.excluded.begin(), request.excluded.end());
  std::set<std::string> unmatched = left_out;
  std::vector<std::string> problems;
  std::vector<std::string> unexplained;
  std::vector<UsablePicture> usable;
  set.pictures.reserve(all.size());  // `usable` points into it.
  for (const ListedPicture& listed : all) {
    if (stop.stop_requested()) throw Interrupted();
    unmatched.erase(listed.name);
    if (left_out.contains(listed.name)) continue;
    if (listed.misencoded) throw InputError(listed.problem);
    try {
      auto [picture, mask_size] = examine(listed, request);
      usable.push_back({&listed, &set.pictures.emplace_back(std::move(picture)), mask_size});
    } catch (const InputError& error) {
      problems.size() < most_explained_pictures
          ? problems.push_back(concat(error.what(), " Until then, ", listed.name, " is left out."))
          : unexplained.push_back(listed.name);
    }
  }
  if (set.pictures.empty()) {
    throw InputError(request.folder.string(), ": holds no usable picture. ",
                     why_none_is_usable(!all.empty(), problems, set.warnings));
  }

  set.warnings.insert(set.warnings.end(), problems.begin(), problems.end());
  add_grouped_warning(set.warnings, request.folder, "more pictures cannot be used, and are left out",
                      unexplained, "Mend those above, and check again.");
  add_grouped_warning(set.warnings, request.folder, "dataset.exclude names pictures that are not there",
                      {unmatched.begin(), unmatched.end()}, "Correct the names, or take them off the list.");
  for (std::string& warning : dataset_warnings(request, usable)) set.warnings.push_back(std::move(warning));
  return set;
}

}  // namespace halftune
