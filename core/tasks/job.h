#pragma once

#include "data/batches.h"
#include "export/export_recipe.h"
#include "run/engine.h"
#include "run/output_folder.h"
#include "tasks/run_record.h"
#include "train/memory_forecast.h"
#include "train/task.h"

namespace halftune {

// Whether previews get a likeness score.
enum class Scoring { never, once_downloaded, always };

// A project's model and data, opened and checked, with no weights loaded. Checking, resuming and starting a
// run are written once, against this.
class Job {
 public:
  Job(Settings project_settings, Medium own_medium);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  std::int64_t steps() const;
  std::vector<std::string> warnings() const;

  // Resolves every automatic choice, for that adapter, which here and in every forecast is on the meta
  // device.
  RunPlan plan(const Adapter& adapter, const RankInfo& place = {}) const;
  // The same, where it is settled whether the run is sharded.
  RunPlan plan(const Adapter& adapter, const RankInfo& place, bool sharded) const;

  // The next that takes clearly less memory, for when that one ran out. Unset if the settings allow none.
  std::optional<MemoryPlan> thriftier_plan(const RunPlan& plan, const Adapter& adapter) const;

  // For as many processes on this machine as the settings say that the run begins with.
  CheckReport check() const;

  virtual const BatchPlan& batches() const = 0;

  // Of one of the model's layers, by full path.
  virtual Shape weight_shape(const std::string& layer) const = 0;

  // Tells this model and data from others, wherever their files lie.
  virtual Fingerprints fingerprints() const = 0;

  // Data that the settings ask to be generated. Once it is made, the job must be opened again.
  virtual bool lacks_data() const { return false; }
  virtual void make_missing_data(Channel& /*channel*/) const {}

  // The weights that a full fine-tune trains, by full path.
  virtual TensorTable tuned_tensors() const { return {}; }

  // What a new run starts from.
  virtual Adapter first_adapter(at::Device device) const = 0;
  virtual ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const = 0;
  virtual bool gradients_pass_through(const std::string& component, const Adapter& adapter) const = 0;

  // The job must outlive it.
  virtual std::unique_ptr<Task> task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const = 0;

  virtual PrecisionPlan precision_plan(const PrecisionSettings& precision) const = 0;

  // The step and the caching, and what else the data decides. `tried` may differ from the job's own settings
  // in the batch size, and in the resolution or the sequence length.
  virtual RunCosts passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const = 0;
  virtual PreviewCosts preview_costs(const RunPlan& plan, const Adapter& adapter) const = 0;

  virtual Scoring scoring() const { return Scoring::never; }

  // The highest resolution, or the tokens of the longest row.
  virtual std::int64_t input_size() const = 0;

  // Upper estimates: of one preview file, and of all that the run puts into an empty cache.
  virtual std::int64_t preview_bytes() const = 0;
  virtual std::int64_t cache_bytes(const RunPlan& plan, const NamedTensors& trainables) const = 0;

  // Of one export. By default it holds the trainables, in output.dtype.
  virtual std::int64_t export_bytes(const Adapter& adapter) const;

  // Of Task::reference.
  virtual std::int64_t reference_bytes(const Adapter& /*adapter*/) const { return 0; }

  Settings settings;
  Medium medium;
  const FamilySpec* family = nullptr;  // set by follow_model
  // A check and its remedies ask for the same passes many times. By all that a trace depends on.
  mutable std::map<std::string, RunCosts> traces;

 protected:
  // Fills in the keys that follow the model. Throws InputError for settings that it cannot take.
  void follow_model(const ModelSummary& model, bool began_in_fp16 = false);

 private:
  // The first of a new run's processes, were they all on this machine.
  RankInfo first_place() const;
  virtual std::vector<std::string> own_warnings() const = 0;

  // Fills in the model and the examples.
  virtual void describe(CheckReport& report) const = 0;
};

// Tunes each of those stored tensors, and leaves their files out of memory.
void tune_stored(Adapter& adapter, const TensorTable& tensors, const fs::path& origin);

}  // namespace halftune
