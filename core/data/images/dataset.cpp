#include "data/images/dataset.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "data/file_names.h"
#include "data/images/geometry.h"
#include "data/images/image_facts.h"
#include "data/images/image_list.h"

namespace halftune {
namespace {

constexpr std::size_t most_explained_images = 20;

// Some images must not train on their controls while the rest train on Canny edges.
void settle_controls(const DatasetRequest& request, std::vector<ListedImage>& images,
                     std::vector<std::string>& warnings) {
  std::vector<std::string> controls;
  for (const ListedImage& image : images) {
    if (!image.control.empty()) controls.push_back(name_inside(request.folder, image.control));
  }
  if (request.controls.path.empty() && controls.empty()) return;
  if (request.controls.path.empty() && !request.takes_controls) {
    add_grouped_warning(warnings, request.folder, "control images are not used", controls,
                        "Only the task controlnet takes them. For an edit LoRA, set dataset.references.");
    for (ListedImage& image : images) image.control.clear();
    return;
  }
  for (ListedImage& image : images) {
    if (!image.control.empty() || !image.problem.empty()) continue;
    image.problem = request.controls.path.empty()
                        ? concat(image.path.string(), ": has no control, though others do. Add one.")
                        : concat(request.controls.path.string(), ": holds no control for ", image.name,
                                 ". Add one of that path and name, with any image extension.");
  }
}

// A wrong pair would teach a wrong edit, so an image whose reference is in doubt is left out.
void settle_references(const fs::path& folder, std::vector<ListedImage>& images,
                       std::vector<std::string>& warnings) {
  std::set<fs::path> taken;
  for (const ListedImage& image : images) taken.insert({image.path, image.control, image.mask});
  std::map<std::string, std::vector<std::string>> spare;
  for (const fs::path& file : image_files(folder, {}, {})) {
    if (!taken.contains(file)) spare[loose_name(file.stem())].push_back(name_inside(folder, file));
  }
  std::set<std::string> explained;
  for (ListedImage& image : images) {
    const std::string own = image.control.empty() ? "" : name_inside(folder, image.control);
    if (!image.problem.empty() || own == image.name) continue;
    const std::string stem = loose_name((own.empty() ? image.path : image.control).stem());
    std::vector<std::string> fitting = spare[stem];
    std::erase_if(fitting, [&](const std::string& name) {
      return !own.empty() && without_extension(name) != without_extension(own);
    });
    if (!own.empty() && fitting.empty()) continue;
    if (!own.empty()) fitting.insert(fitting.begin(), own);
    explained.insert(fitting.begin(), fitting.end());
    image.problem = fitting.empty() ? concat(folder.string(), ": holds no reference for ", image.name,
                                             ". Add one of that path and name, with any image extension.")
                                    : concat(folder.string(), ": the reference of ", image.name,
                                             " is in doubt: ", first_few(fitting),
                                             ". Keep one, with that image's path and name.");
  }
  std::vector<std::string> unpaired;
  for (const auto& [stem, names] : spare) {
    std::ranges::copy_if(names, std::back_inserter(unpaired),
                         [&](const std::string& name) { return !explained.contains(name); });
  }
  add_grouped_warning(warnings, folder, "references belong to no image, and are not used", unpaired,
                      "Name each as the edited image that goes with it.");
}

// Throws InputError.
void examine_control(DatasetImage& image, bool is_reference) {
  if (image.control.empty()) return;
  const ImageFacts control = image_facts(image.control);
  const Size size = image.edit.cutout.whole;
  image.control_hash = control.content_hash;
  image.control_cutout = image.edit.cutout_of_reference(control.size);
  if (is_reference) {
    image.reference_size = image.control_cutout.size_from(control.size);
  } else if (!have_same_shape(size, control.size)) {
    throw InputError(image.control.string(), ": is ", control.size.width, "x", control.size.height,
                     ", another shape than its image's ", size.width, "x", size.height,
                     ". Make it from the whole, upright image.");
  }
}

// With the size of its mask. Throws InputError.
std::pair<DatasetImage, Size> examine(const ListedImage& listed, const DatasetRequest& request,
                                      const ImageEdit& edit) {
  if (!listed.problem.empty()) throw InputError(listed.problem);
  const ImageFacts facts = image_facts(listed.path);
  const ImageFacts mask = listed.mask.empty() ? ImageFacts() : image_facts(listed.mask);
  DatasetImage image{.path = listed.path,
                     .caption = listed.training_caption(request.trigger),
                     .repeats = listed.repeats,
                     .folder = listed.folder,
                     .content_hash = facts.content_hash,
                     .own_caption = listed.caption_in_use(),
                     .mask = listed.mask,
                     .mask_hash = mask.content_hash,
                     .control = listed.control};
  image.edit = edit.fitted_to(facts.size);
  image.size = image.edit.cutout.size_from(facts.size);
  image.bucket = nearest_bucket(request.buckets, image.size);
  examine_control(image, request.controls.holds_references);
  return {std::move(image), mask.size};
}

void warn_of_idle_edits(const fs::path& file, const ImageEdits& edits, const std::vector<ListedImage>& all,
                        const std::vector<UsableImage>& usable, std::vector<std::string>& warnings) {
  std::set<std::string> orphans;
  for (const auto& entry : edits) orphans.insert(entry.first);
  for (const ListedImage& image : all) orphans.erase(image.name);
  std::vector<std::string> reshaped;
  for (const UsableImage& one : usable) {
    const auto edit = edits.find(one.listed->name);
    if (edit != edits.end() && !edit->second.suits(one.image->edit.cutout.whole))
      reshaped.push_back(one.listed->name);
  }
  add_grouped_warning(warnings, file,
                      "images have another shape than when they were edited, and train unedited", reshaped,
                      "Rotate, crop or mask them again.");
  add_grouped_warning(warnings, file, "edits are for images that are not there",
                      {orphans.begin(), orphans.end()},
                      "If those were renamed, correct their names in this file.");
}

std::string why_none_is_usable(bool any_listed, const std::vector<std::string>& problems,
                               const std::vector<std::string>& warnings) {
  if (!problems.empty()) return "The first problem: " + problems.front();
  if (any_listed) return "All are named in dataset.exclude. Include one again.";
  if (!warnings.empty()) return "The first problem: " + warnings.front();
  return "Put JPEG, PNG or WebP files in it, or choose another folder.";
}

}  // namespace

ImageSet scan_images(const DatasetRequest& request, const std::stop_token& stop) {
  ImageSet set;
  const ImageEdits edits = read_edits(request.edits);
  std::vector<ListedImage> all = list_images(request.folder, set.warnings, request.masks, request.controls,
                                             request.encoding, request.ignores);
  request.controls.holds_references ? settle_references(request.controls.path, all, set.warnings)
                                    : settle_controls(request, all, set.warnings);
  const std::set<std::string> left_out(request.excluded.begin(), request.excluded.end());
  std::set<std::string> unmatched = left_out;
  std::vector<std::string> problems;
  std::vector<std::string> unexplained;
  std::vector<UsableImage> usable;
  set.images.reserve(all.size());  // `usable` points into it.
  for (const ListedImage& listed : all) {
    if (stop.stop_requested()) throw Interrupted();
    unmatched.erase(listed.name);
    if (left_out.contains(listed.name)) continue;
    if (listed.misencoded) throw InputError(listed.problem);
    try {
      const auto edit = edits.find(listed.name);
      auto [image, mask_size] = examine(listed, request, edit == edits.end() ? ImageEdit() : edit->second);
      usable.push_back({&listed, &set.images.emplace_back(std::move(image)), mask_size});
    } catch (const InputError& error) {
      problems.size() < most_explained_images
          ? problems.push_back(concat(error.what(), " Until then, ", listed.name, " is left out."))
          : unexplained.push_back(listed.name);
    }
  }
  if (set.images.empty()) {
    throw InputError(request.folder.string(), ": holds no usable image. ",
                     why_none_is_usable(!all.empty(), problems, set.warnings));
  }

  // An image that is there, but is left out anyway, is no slip of the pen.
  std::erase_if(unmatched, [&](const std::string& name) {
    std::error_code unknown;
    return looks_like_image(name) && fs::is_regular_file(request.folder / name, unknown) &&
           name_inside(request.folder, (request.folder / name).lexically_normal()) == name;
  });
  set.warnings.insert(set.warnings.end(), problems.begin(), problems.end());
  add_grouped_warning(set.warnings, request.folder, "more images cannot be used, and are left out",
                      unexplained, "Mend those above, and check again.");
  add_grouped_warning(set.warnings, request.folder, "dataset.exclude names images that are not there",
                      {unmatched.begin(), unmatched.end()}, "Correct the names, or take them off the list.");
  warn_of_idle_edits(request.edits, edits, all, usable, set.warnings);
  for (std::string& warning : dataset_warnings(request, usable)) set.warnings.push_back(std::move(warning));
  return set;
}

}  // namespace halftune
