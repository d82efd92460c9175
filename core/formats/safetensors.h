#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace halftune {

using Shape = std::vector<std::int64_t>;

struct WeightScale;

// A tensor's bytes, usually inside a mapped file that this keeps open. They may be misaligned.
struct StoredTensor {
  std::string dtype;  // as safetensors spells it: F16, BF16, F32, I64, ...
  Shape shape;
  Bytes bytes;
  std::shared_ptr<const MappedFile> file;
  bool transposed = false;  // the bytes hold the transpose of a matrix of this shape
  std::shared_ptr<const WeightScale> scale;

  // For small floating-point tensors that must be read without LibTorch.
  std::vector<double> values() const;
};

using TensorTable = std::map<std::string, StoredTensor>;
using Metadata = std::map<std::string, std::string>;

// How a quantised weight's stored values become the weight.
struct WeightScale {
  std::vector<double> factors;      // one, or one for each row
  std::int64_t rotation_group = 0;  // ConvRot: each so many columns are then multiplied by a Hadamard matrix
  TensorTable companions;           // its scales and markers as the file holds them, by their last names
};

// What ComfyUI's older fp8 files hold once, at the root of a component.
inline constexpr const char* scaled_fp8_marker = "scaled_fp8";

struct TensorFile {
  TensorTable tensors;
  Metadata metadata;
};

// Throws InputError, saying what the file is instead where that can be told.
TensorFile read_safetensors(const fs::path& path);

// Atomic.
void write_safetensors(const fs::path& path, const TensorFile& content);

// The bytes of the tensor of that name. They need last only until the next call.
using TensorSource = std::function<Bytes(const std::string& name)>;
// Given the tensors' fingerprint, new values for metadata entries, each as long as the one that it replaces.
using LateMetadata = std::function<Metadata(const std::string& fingerprint)>;

// Atomic, and holds one tensor at a time. Of the layout's tensors it reads only names, types and shapes. It
// asks for each once, in the order of their names, and returns their fingerprint.
std::string stream_safetensors(const fs::path& path, const TensorFile& layout, const TensorSource& source,
                               const LateMetadata& late = {});

// By its type and shape.
std::uint64_t byte_count(const StoredTensor& tensor);

// What follows the header in a written file, in order.
std::vector<Bytes> data_section(const TensorTable& tensors);

// The tensors whose names start with the prefix, with the prefix removed.
TensorTable tensors_under(const TensorTable& tensors, const std::string& prefix);
bool has_prefix(const TensorTable& tensors, const std::string& prefix);

// Hashes names, types, shapes, scales and bytes.
std::string fingerprint(const TensorTable& tensors);
// Hashes at most that many leading bytes of each. Checkpoints know their model by this, so as in release
// 0.1.0, a scale counts as the tensors that the file holds for it.
std::string fingerprint(const TensorTable& tensors, std::size_t bytes_each);
bool has_scales(const TensorTable& tensors);

// Takes the tensors out of resident memory. They stay readable.
void evict(const TensorTable& tensors);

std::string shape_text(const Shape& shape);

// As write_safetensors, but does not wait for the disk. For a file that has a checksum and can be made again.
void write_safetensors_unsynced(const fs::path& path, const TensorFile& content);

}  // namespace halftune
