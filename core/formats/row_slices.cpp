#include "formats/row_slices.h"

#include "base/error.h"

namespace halftune {

void split_rows(TensorTable& tensors, const std::string& fused, const std::string& prefix,
                const std::vector<RowSlice>& slices, const std::string& ending) {
  const auto found = tensors.extract(fused);
  if (!found) return;
  const StoredTensor& whole = found.mapped();
  std::int64_t rows = 0;
  for (const RowSlice& slice : slices) rows += slice.rows;
  if (whole.shape.empty() || whole.shape[0] != rows || rows == 0 || whole.transposed)
    throw InputError("the tensor ", fused, " has the unexpected shape ", shape_text(whole.shape), ".");

  const std::int64_t row_bytes = std::ssize(whole.bytes) / rows;
  for (std::int64_t next = 0; const RowSlice& slice : slices) {
    const std::int64_t first = std::exchange(next, next + slice.rows);
    StoredTensor& part = tensors[concat(prefix, slice.name, ending)] = whole;
    part.shape[0] = slice.rows;
    part.bytes = whole.bytes.subspan(first * row_bytes, slice.rows * row_bytes);
    if (!whole.scale || whole.scale->factors.size() == 1) continue;
    const auto factors = std::span(whole.scale->factors).subspan(first, slice.rows);
    part.scale = std::make_shared<const WeightScale>(
        WeightScale{{factors.begin(), factors.end()}, whole.scale->rotation_group, whole.scale->companions});
  }
}

}  // namespace halftune
