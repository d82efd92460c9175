#pragma once

#include <optional>

#include "nn/pass.h"
#include "nn/precision.h"
#include "nn/storage/weight_store.h"
#include "run/likeness.h"
#include "run/run_folder.h"
#include "train/process_group.h"
#include "train/run_plan.h"
#include "train/trainables.h"

namespace halftune {

class ShareExchange;

struct PartRequest {
  std::int64_t step = 0;
  std::int64_t part = 0;
  // These two are for finding out why a step overflows.
  RangeWatch* watch = nullptr;
  bool with_adapter = true;

  // A watched pass is in fp32, and must fit where a half-precision one does.
  Pass pass(const Updates& adapter, const BlockSet& recomputed) const {
    return {.adapter = with_adapter ? &adapter : nullptr,
            .recompute = watch != nullptr ? BlockSet::all() : recomputed,
            .watch = watch};
  }
};

struct PartExample {
  std::string source;  // the file that it came from
  double timestep = 0;
};

// Examples that go through the model together.
struct Batch {
  NamedTensors tensors;
  std::vector<std::int64_t> lengths;  // of texts that lie one after another, as a PackedTexts has them
  Dropout dropout;

  // Every one, with the dropout's.
  std::vector<at::Tensor*> all_tensors() {
    std::vector<at::Tensor*> all = dropout.tensors();
    for (auto& [name, tensor] : tensors) all.push_back(&tensor);
    return all;
  }
};

// All that a part reads, and all that chance decides for it.
struct PartInputs {
  std::vector<Batch> batches;  // their tensors may be on the host
  at::Tensor divisor;          // of the sum of their losses
  std::vector<PartExample> examples;
  std::int64_t tokens = 0;

  std::vector<at::Tensor*> tensors() {
    std::vector<at::Tensor*> all = {&divisor};
    for (Batch& batch : batches) std::ranges::copy(batch.all_tensors(), std::back_inserter(all));
    return all;
  }
};

struct PartLoss {
  at::Tensor share;  // of the step's loss, in fp32
  std::vector<PartExample> examples;
  at::Tensor errors;  // one for each example
  std::int64_t tokens = 0;
  at::Tensor pair_sums;  // optional: as preference_of takes them
};

// From sums on the host, in fp32: of the pairs, the chosen replies' wins, and both replies' rewards.
inline Preference preference_of(const at::Tensor& pair_sums) {
  const auto mean = [sums = pair_sums.const_data_ptr<float>()](int place) {
    return double{sums[place]} / sums[0];
  };
  return {mean(2) - mean(3), mean(1), mean(2), mean(3)};
}

struct Validation {
  double loss = 0;
  std::optional<double> perplexity;
  std::optional<Preference> preference;
};

// The steps that a process is about to take its parts of.
struct StepsAhead {
  std::int64_t first = 0;
  std::int64_t last = 0;
  const ProcessGroup& group;
};

// What is being trained, and on what. The trainer never asks which task it has.
class Task {
 public:
  virtual ~Task() = default;

  // Before it is prepared, if the plan is sharded. The exchange must outlive it.
  virtual void shard_over(ShareExchange& /*exchange*/) {}

  // Loads the models and fills the caches. Called once, before anything below.
  virtual void prepare(Channel& channel) = 0;

  // Loads the frozen models again under another plan. The trainables stay.
  virtual void reload(const PrecisionPlan& precision) = 0;

  // From the next pass on. It may load the frozen models again.
  virtual void use_memory_plan(const MemoryPlan& /*memory*/) {}

  virtual Trainables trainables() const = 0;
  virtual NamedTensors frozen_tensors() const = 0;
  // How they are held. Those that are quantised or offloaded have only their shapes above.
  virtual NamedStores stores() const { return {}; }

  // A step is cut into parts that fit in memory. A part's inputs depend only on the request, and are made on
  // the host. Its loss is tensor work alone, with no reading and no randomness, so that it can be replayed.
  virtual std::int64_t part_count(std::int64_t step) const = 0;
  virtual PartInputs inputs(const PartRequest& /*request*/, Channel& /*channel*/) { return {}; }
  virtual PartLoss loss(const PartRequest& request, const PartInputs& inputs) = 0;
  // Starts to read the inputs that will likely be asked for next, if there are any. Changes no result.
  virtual void expect(const PartRequest& /*request*/) {}

  // Does the models' work that those steps' inputs need, and that would otherwise hold them up. Changes no
  // result.
  virtual void prepare_steps(const StepsAhead& /*steps*/, Channel& /*channel*/) {}

  // The values that the trainables began with, if the loss depends on them. Checkpoints carry them.
  virtual NamedTensors reference() const { return {}; }
  virtual void restore_reference(const TensorTable& /*values*/) {}

  // Throws InputError if a file changed under the run, so that what was just computed cannot be trusted.
  virtual void verify_files() const {}

  // The rest is given the values to use, which are the trainables or their moving average.

  virtual bool holds_examples_out() const { return true; }
  // On those, with fixed noise.
  virtual std::optional<Validation> validate(const NamedTensors& /*values*/, Channel& /*channel*/) {
    return std::nullopt;
  }

  // Throws RunError if the result is plainly broken or untrained.
  virtual std::optional<TrialLosses> verify_result(const NamedTensors& /*values*/, Channel& /*channel*/) {
    return std::nullopt;
  }

  virtual void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
                       Channel& channel) const = 0;
  // The files that a preview makes.
  virtual std::size_t preview_count() const { return 0; }
  // From the first of these on, previews have scores if they can. Neither throws.
  virtual void start_scoring(Channel& /*channel*/) {}
  virtual StepScore score_of_step(std::int64_t /*step*/, const OutputFolder& /*output*/,
                                  Channel& /*channel*/) {
    return {};
  }
  // How the last preview was drawn, which is more thriftily than planned if memory ran out.
  virtual std::optional<PreviewPlan> preview_plan() const { return std::nullopt; }

  // Writes the trained result in the form that other programs load, and verifies it.
  virtual void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const = 0;
};

}  // namespace halftune
