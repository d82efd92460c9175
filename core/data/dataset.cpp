#include "data/dataset.h"

#include <set>

#include "base/error.h"
#include "data/buckets.h"
#include "data/picture_facts.h"
#include "data/picture_list.h"

namespace halftune {
namespace {

void add_grouped_warnings(const fs::path& folder, const std::set<std::string>& unmatched, PictureSet& set) {
  std::vector<std::string> uncaptioned;
  std::vector<std::string> small;
  for (const Picture& picture : set.pictures) {
    const std::string name = picture.path.lexically_relative(folder).string();
    if (picture.caption.empty()) uncaptioned.push_back(name);
    if (is_much_enlarged(picture.size, picture.bucket)) {
      small.push_back(concat(name, " (", picture.size.width, "x", picture.size.height, ")"));
    }
  }
  const auto warn = [&](const std::string& finding, const std::vector<std::string>& names,
                        const std::string& remedy) {
    if (!names.empty()) set.warnings.push_back(grouped_warning(folder, finding, names, remedy));
  };
  warn("dataset.exclude names pictures that are not there", {unmatched.begin(), unmatched.end()},
       "Correct the names, or take them off the list.");
  warn("pictures with no caption and no trigger train on an empty prompt", uncaptioned,
       "Set a trigger, or write a .txt file beside each.");
  warn("pictures much smaller than their bucket will be blurred by enlarging", small,
       "Use larger pictures or a lower resolution.");
}

}  // namespace

PictureSet scan_pictures(const DatasetRequest& request, const std::stop_token& stop) {
  const auto& [folder, trigger, buckets, excluded, masks] = request;
  PictureSet set;
  const std::set<std::string> left_out(excluded.begin(), excluded.end());
  std::set<std::string> unmatched = left_out;
  const std::vector<ListedPicture> all = list_pictures(folder, set.warnings);
  const std::size_t first_about_a_picture = set.warnings.size();
  for (const ListedPicture& listed : all) {
    if (stop.stop_requested()) throw Interrupted();
    unmatched.erase(listed.name);
    if (left_out.contains(listed.name)) continue;
    try {
      const PictureFacts facts = picture_facts(listed.path);
      if (!listed.problem.empty()) throw InputError(listed.problem);
      set.pictures.push_back({.path = listed.path,
                              .caption = listed.training_caption(trigger),
                              .size = facts.size,
                              .bucket = nearest_bucket(buckets, facts.size),
                              .repeats = listed.repeats,
                              .folder = listed.folder,
                              .content_hash = facts.content_hash,
                              .own_caption = listed.training_caption("")});
    } catch (const InputError& error) {
      set.warnings.push_back(
          concat(error.what(), " Until then, ", listed.path.filename().string(), " is left out."));
    }
  }

  if (set.pictures.empty()) {
    std::string advice = "Put JPEG, PNG or WebP files in it, or choose another folder.";
    if (set.warnings.size() > first_about_a_picture) {
      advice = "The first problem: " + set.warnings[first_about_a_picture];
    } else if (!all.empty()) {
      advice = "All are left out by dataset.exclude. Include one again.";
    } else if (!set.warnings.empty()) {
      advice = "The first problem: " + set.warnings.front();
    }
    throw InputError(folder.string(), ": holds no usable picture. ", advice);
  }
  add_grouped_warnings(folder, unmatched, set);
  return set;
}

}  // namespace halftune
