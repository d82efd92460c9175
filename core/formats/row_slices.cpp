#include "formats/row_slices.h"

#include <numeric>

#include "base/error.h"
#include "formats/gguf.h"

namespace halftune {

StoredTensor rows_of(const StoredTensor& whole, std::int64_t first, std::int64_t count) {
  const auto width =
      std::accumulate(whole.shape.begin() + 1, whole.shape.end(), std::int64_t{1}, std::multiplies());
  const std::int64_t block = gguf_block(whole.dtype).value_or(GgufBlock{.values = 1}).values;
  if (whole.transposed || first * width % block != 0 || count * width % block != 0) {
    throw InputError("a ", whole.dtype, " tensor of the shape ", shape_text(whole.shape),
                     " cannot be split by rows. Use the model's fp16, bf16 or scaled fp8 file.");
  }
  StoredTensor part = whole;
  part.shape[0] = first;
  const std::uint64_t start = byte_count(part);
  part.shape[0] = count;
  part.bytes = whole.bytes.subspan(start, byte_count(part));
  if (!whole.scale || whole.scale->factors.size() == 1) return part;
  const auto factors = std::span(whole.scale->factors).subspan(first, count);
  part.scale = std::make_shared<const WeightScale>(
      WeightScale{{factors.begin(), factors.end()}, whole.scale->rotation_group, whole.scale->companions});
  return part;
}

void split_rows(TensorTable& tensors, const std::string& fused, const std::string& prefix,
                const std::vector<RowSlice>& slices, const std::string& ending) {
  const auto found = tensors.extract(fused);
  if (!found) return;
  const StoredTensor& whole = found.mapped();
  std::int64_t rows = 0;
  for (const RowSlice& slice : slices) rows += slice.rows;
  if (whole.shape.empty() || whole.shape[0] != rows || rows == 0 || whole.transposed)
    throw InputError("the tensor ", fused, " has the unexpected shape ", shape_text(whole.shape), ".");

  for (std::int64_t next = 0; const RowSlice& slice : slices)
    tensors[concat(prefix, slice.name, ending)] =
        rows_of(whole, std::exchange(next, next + slice.rows), slice.rows);
}

}  // namespace halftune
