#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/images/edits_file.h"
#include "data/images/geometry.h"
#include "data/images/image_list.h"
#include "data/images/reference.h"

namespace halftune {

struct DatasetImage {
  fs::path path;
  std::string caption;
  Size size;  // of its cutout
  Size bucket;
  std::int64_t repeats = 1;
  std::string folder;  // The name only, for export metadata.
  std::string content_hash;
  std::string own_caption;  // with its marks, and without the trigger
  fs::path mask;            // empty: none
  std::string mask_hash;
  fs::path control;  // or its reference; empty: none
  std::string control_hash;
  std::optional<Size> reference_size;  // set if that is a reference; of its cutout
  ImageEdit edit;                      // in this image's pixels, even if it changes nothing
  Cutout control_cutout;

  bool has_mask() const { return !mask.empty() || !edit.strokes.empty(); }
  // Of all that it gives to train on, but for its caption.
  std::string pixel_hashes() const { return content_hash + mask_hash + control_hash + edit.key(); }

  // For the bucket that it is trained in. Unset if it has no reference.
  std::optional<ReferenceFit> reference_fit(Size in_bucket, std::int64_t multiple) const {
    return reference_size ? std::optional(paired_reference(*reference_size, size, in_bucket, multiple))
                          : std::nullopt;
  }
};

struct DatasetRequest {
  fs::path folder;
  std::string trigger;
  std::vector<Size> buckets;
  std::vector<std::string> excluded;
  fs::path masks;  // optional
  std::function<bool(const fs::path&)>
      ignores;             // optional: images that are not the dataset's, such as previews
  ControlFolder controls;  // optional: every image then has one
  std::string encoding;    // as dataset.encoding
  bool takes_controls =
      false;       // also without `controls`, those that a table or a folder of the dataset gives
  fs::path edits;  // optional
};

struct ImageSet {
  std::vector<DatasetImage> images;
  std::vector<std::string> warnings;
};

// Every usable image under the folder, in byte order of their paths. Others are named in warnings, unless
// they are excluded. Throws InputError if there is none, and Interrupted.
ImageSet scan_images(const DatasetRequest& request, const std::stop_token& stop = {});

struct UsableImage {
  const ListedImage* listed = nullptr;
  const DatasetImage* image = nullptr;
  Size mask_size;
};

// What may spoil training on images that can all be read: one warning for each kind of finding.
std::vector<std::string> dataset_warnings(const DatasetRequest& request,
                                          const std::vector<UsableImage>& images);

}  // namespace halftune
