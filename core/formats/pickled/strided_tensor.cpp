#include "formats/pickled/strided_tensor.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "formats/tensor_parsers.h"

namespace halftune {
namespace {

void gather(const StridedTensor& view, std::int64_t width, std::vector<std::byte>& out) {
  // Sides of 1 may have any stride, and would only slow the count.
  Shape sides;
  Shape steps;
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) continue;
    sides.push_back(view.shape[axis]);
    steps.push_back(view.strides[axis] * width);
  }
  Shape index(sides.size());
  std::int64_t from = view.offset * width;
  for (std::size_t to = 0; to < out.size(); to += width) {
    std::memcpy(&out[to], &view.storage[from], width);
    for (std::size_t axis = sides.size(); axis-- > 0;) {
      from += steps[axis];
      if (++index[axis] < sides[axis]) break;
      from -= steps[axis] * sides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

std::optional<std::uint64_t> StridedTensor::byte_count() const {
  const std::uint64_t width = bits_per_element(dtype) / 8;
  const auto is_negative = [](std::int64_t number) { return number < 0; };
  if (width == 0 || offset < 0 || shape.size() != strides.size() || std::ranges::any_of(shape, is_negative) ||
      std::ranges::any_of(strides, is_negative)) {
    return std::nullopt;
  }
  if (std::ranges::count(shape, 0) > 0) return 0;
  std::uint64_t bytes = width;
  auto last = static_cast<std::uint64_t>(offset);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::uint64_t reach = 0;
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes) ||
        __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return std::nullopt;
    }
  }
  return last < storage.size() / width ? std::optional(bytes) : std::nullopt;
}

bool StridedTensor::is_contiguous() const {
  if (byte_count() == 0) return true;
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

StoredTensor StridedTensor::stored() const {
  const std::uint64_t size = byte_count().value();
  const auto width = static_cast<std::int64_t>(bits_per_element(dtype) / 8);
  if (is_contiguous()) return {dtype, shape, storage.subspan(size == 0 ? 0 : offset * width, size)};
  const auto copy = std::make_shared<std::vector<std::byte>>(size);
  gather(*this, width, *copy);
  // The pointer is null, so nothing tries to evict the bytes, yet whoever holds it keeps them alive.
  return {dtype, shape, *copy, std::shared_ptr<const MappedFile>(copy, nullptr)};
}

}  // namespace halftune
