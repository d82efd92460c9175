#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "formats/safetensors.h"

namespace halftune {

// A view of a storage, as PyTorch keeps a tensor. The offset and the strides count elements.
struct StridedTensor {
  std::string dtype;
  Bytes storage;
  std::int64_t offset = 0;
  Shape shape;
  Shape strides;

  // Unset if the view is malformed or reaches outside its storage. The others need it to be set.
  std::optional<std::uint64_t> byte_count() const;

  bool is_contiguous() const;

  // In place if it is contiguous, and otherwise a copy in row-major order that the result owns.
  StoredTensor stored() const;
};

}  // namespace halftune
