#pragma once

#include "formats/safetensors.h"

namespace halftune {

// Some rows of a layer's weight, such as the queries' in a product for q, k and v.
struct RowSlice {
  std::string name;  // of the layer that they would be alone
  std::int64_t rows = 0;
};

// Those rows, over the same bytes. Throws InputError, with no name in it, if they do not lie apart from the
// others.
StoredTensor rows_of(const StoredTensor& whole, std::int64_t first, std::int64_t count);

// Replaces a fused tensor, if the table has it, by one over the same bytes for each slice, named
// PREFIX + the slice's name + ENDING. Throws InputError unless the slices make up its rows.
void split_rows(TensorTable& tensors, const std::string& fused, const std::string& prefix,
                const std::vector<RowSlice>& slices, const std::string& ending);

}  // namespace halftune
