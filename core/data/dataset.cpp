#include "data/dataset.h"

#include <set>
#include <utility>

#include "base/error.h"
#include "data/buckets.h"
#include "data/dataset_warnings.h"
#include "data/file_names.h"
#include "data/picture_facts.h"
#include "data/picture_list.h"

namespace halftune {
namespace {

constexpr std::size_t most_explained_pictures = 20;

// Some pictures must not train on their controls while the rest train on Canny edges.
void settle_controls(const DatasetRequest& request, std::vector<ListedPicture>& pictures,
                     std::vector<std::string>& warnings) {
  std::vector<std::string> controls;
  for (const ListedPicture& picture : pictures) {
    if (!picture.control.empty()) controls.push_back(name_inside(request.folder, picture.control));
  }
  if (request.controls.empty() && controls.empty()) return;
  if (request.controls.empty() && !request.takes_controls) {
    add_grouped_warning(warnings, request.folder, "control pictures are not used", controls,
                        "Only the task controlnet takes them.");
    for (ListedPicture& picture : pictures) picture.control.clear();
    return;
  }
  for (ListedPicture& picture : pictures) {
    if (!picture.control.empty() || !picture.problem.empty()) continue;
    picture.problem = request.controls.empty()
                          ? concat(picture.path.string(), ": has no control, though others do. Add one.")
                          : concat(request.controls.string(), ": holds no control for ", picture.name,
                                   ". Add one of that path and name, with any picture extension.");
  }
}

// Throws InputError.
std::string control_hash_of(const ListedPicture& listed, Size size) {
  if (listed.control.empty()) return "";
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
                  .control_hash = control_hash_of(listed, facts.size)};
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
  std::vector<ListedPicture> all = list_pictures(request.folder, set.warnings, request.masks,
                                                 request.controls, request.encoding, request.ignores);
  settle_controls(request, all, set.warnings);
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

  // A picture that is there, but is left out anyway, is no slip of the pen.
  std::erase_if(unmatched, [&](const std::string& name) {
    std::error_code unknown;
    return looks_like_picture(name) && fs::is_regular_file(request.folder / name, unknown) &&
           name_inside(request.folder, (request.folder / name).lexically_normal()) == name;
  });
  set.warnings.insert(set.warnings.end(), problems.begin(), problems.end());
  add_grouped_warning(set.warnings, request.folder, "more pictures cannot be used, and are left out",
                      unexplained, "Mend those above, and check again.");
  add_grouped_warning(set.warnings, request.folder, "dataset.exclude names pictures that are not there",
                      {unmatched.begin(), unmatched.end()}, "Correct the names, or take them off the list.");
  for (std::string& warning : dataset_warnings(request, usable)) set.warnings.push_back(std::move(warning));
  return set;
}

}  // namespace halftune
