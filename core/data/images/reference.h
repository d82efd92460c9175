#pragma once

#include <optional>

#include "data/images/image.h"

// A reference is the image that an edit starts from.
namespace halftune {

// The size in which a model sees one. Its sides are multiples of `multiple`.
struct ReferenceFit {
  Size size;
  std::optional<Crop> crop;  // unset: that of its target
};

// As diffusers takes it: scaled down to a megapixel if it is larger, and trimmed to whole multiples.
ReferenceFit lone_reference(Size reference, std::int64_t multiple);

// One of its target's shape shares the target's bucket and crop, so that the two stay aligned.
ReferenceFit paired_reference(Size reference, Size target, Size bucket, std::int64_t multiple);

// The whole of it, in the middle of a grey image of that size. Throws InputError.
Image load_framed(const fs::path& path, Size frame, const Cutout& cutout = {});
Image without_frame(const Image& framed);

}  // namespace halftune
