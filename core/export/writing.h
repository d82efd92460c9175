#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/choices.h"
#include "base/files.h"
#include "formats/model_layout.h"
#include "nn/tensor_io.h"

// Tensors that are computed only as they are written, so that a whole model never lies in memory.
namespace halftune {

struct PlannedTensor {
  Shape shape;
  at::ScalarType dtype = at::kFloat;
  std::function<at::Tensor()> values;  // as many as the shape holds, in any dtype and on any device
  bool unread = false;                 // the model never reads it, so it need not be finite
};
using PlannedTensors = std::map<std::string, PlannedTensor>;

PlannedTensor planned(const at::Tensor& values, Precision dtype);

// Puts tuned values in the place of a model's own, for the export at that path. Throws RunError if one has
// none.
void plan_tuned(PlannedTensors& tensors, const NamedTensors& values, Precision dtype, const fs::path& path);

// With no dtype it keeps its own, or the nearest that can be exported. The file does not stay in memory.
PlannedTensor planned(const StoredTensor& stored, std::optional<Precision> dtype);

// The rows of one after those of another, in the first's dtype.
PlannedTensor planned_stack(std::vector<PlannedTensor> parts);

// Those whose names start with the prefix, with the prefix removed.
PlannedTensors planned_under(const PlannedTensors& tensors, const std::string& prefix);

std::int64_t planned_bytes(const PlannedTensors& tensors);

inline constexpr const char* overflow_remedy =
    "Set output.dtype = \"fp32\", or train again with a lower train.learning_rate.";

// Converts and writes one tensor at a time, and reads the file back. Throws RunError, with that remedy for a
// value that is not finite.
void write_planned(const fs::path& path, const PlannedTensors& tensors, Metadata metadata,
                   const std::string& remedy = overflow_remedy);

// For tensors that are written in another way. Throws RunError.
void require_finite(const NamedTensors& tensors, const fs::path& path);

// The files of an export that is a folder, by their paths inside it.
struct FolderPlan {
  std::map<std::string, std::string> texts;
  // An empty one stands for a file that only an earlier export may have.
  std::map<std::string, std::function<void(const fs::path&)>> writers;
  // An earlier export is then replaced file by file, and not as a whole.
  bool spares_hidden_files = false;

  // The weights of one part of a diffusers folder, from tensors by full path.
  void add_component(const std::string& name, ComponentKind kind, const PlannedTensors& tensors,
                     const Metadata& metadata, const std::string& remedy);
};

// Throws InputError if the path holds anything but an earlier export of those names.
void require_replaceable(const fs::path& path, const FolderPlan& plan);

// A new folder appears whole. An earlier export must be replaceable.
void write_export_folder(const fs::path& path, const FolderPlan& plan);

// Throws RunError, and deletes the file, unless `matches` can read it and finds it as it was written.
void require_read_back(const fs::path& path, const std::function<bool()>& matches);

// The same, for a file that should hold those tensors or those bytes.
void verify_written(const fs::path& path, const TensorTable& tensors);
void verify_written(const fs::path& path, std::string_view bytes);

}  // namespace halftune
