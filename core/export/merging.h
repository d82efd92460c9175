#pragma once

#include "adapters/adapter.h"
#include "export/model_guard.h"
#include "export/writing.h"
#include "run/engine.h"

// What merging into any kind of model shares.
namespace halftune {

inline constexpr const char* merge_remedy = "Choose --dtype bf16 or fp32, or a lower --strength.";
inline constexpr const char* nothing_merged_warning =
    "Nothing was added to the model: the adapters or their strengths are zero.";

// Throws InputError unless nothing lies there, or an empty folder where a folder is to be written.
void require_new_result(const fs::path& out, bool folder);

// Throws RunError.
void require_disk_room(const fs::path& out, std::int64_t bytes);

// Adds adapters to a model's weights as those are written, and reports the progress.
class Merge {
 public:
  // The model's tables must outlive it.
  Merge(std::vector<const TensorTable*> model, Channel& channel)
      : guard_(std::move(model)), channel_(channel) {}

  // The replacements stand in for the model's tensors of their names. A strength scales the difference.
  void add(Adapter adapter, double strength, TensorTable replacements = {}) {
    parts_.push_back({std::move(adapter), std::move(replacements), strength});
  }

  bool changes(const std::string& name) const;

  // For tensors that are planned in the model's own dtypes: fp32 if those would lose the update, or else
  // unset.
  std::optional<Precision> dtype_that_keeps_update(const PlannedTensors& tensors) const;

  // Each sum is made in fp32 and rounded once. The result refers to this object.
  PlannedTensors applied_to(PlannedTensors tensors);

  // For a writer that rounds and reports by itself, and cannot hold a whole tensor.
  struct Rows {
    at::Tensor base;  // undefined if nothing changes the tensor
    at::Tensor merged;
  };
  // In fp32. The model's file does not stay in memory.
  Rows rows(const std::string& name, const StoredTensor& stored, RowRange range) const;
  // If not, all of a tensor's rows must be asked for at once.
  bool changes_rows_apart(const std::string& name) const;

  // Once all are written.
  void warn_of_rounding() const;

 private:
  struct Part {
    Adapter adapter;
    TensorTable replacements;
    double strength = 1;
  };

  // The error of rounding each changed tensor, as a share of its update.
  struct Rounding {
    std::vector<double> shares;
    Precision dtype = Precision::fp16;

    double mean() const;
  };

  // The weight, with any replacements, and what the adapters add to that.
  struct Terms {
    at::Tensor start;
    at::Tensor update;
  };
  // With a range, the base is only those rows.
  Terms terms(const std::string& name, const at::Tensor& base, std::optional<RowRange> range) const;

  at::Tensor merged(const std::string& name, const PlannedTensor& weight, Rounding& rounding) const;

  ModelGuard guard_;
  Channel& channel_;
  std::vector<Part> parts_;
  std::int64_t done_ = 0;
  Rounding rounding_;
};

}  // namespace halftune
