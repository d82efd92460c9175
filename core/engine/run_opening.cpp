#include <ATen/ATen.h>

#include "engine/group_agreement.h"
#include "engine/resuming.h"
#include "engine/setup.h"
#include "engine/training_run.h"
#include "tasks/forecast/forecast.h"
#include "tasks/model_kind.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

std::optional<Checkpoint> starting_point(const TrainRequest& request, const OutputFolder& output,
                                         Channel& channel) {
  const auto warn = [&](const std::string& message) { channel.warn(message); };
  auto checkpoint = request.resume ? newest_checkpoint(output, warn) : std::nullopt;
  if (!checkpoint && output.holds_results()) throw InputError(output.results_message());
  if (!checkpoint && request.resume) {
    warn("There is no checkpoint yet, so the run starts from the beginning.");
  }
  return checkpoint;
}

// Making data can take an hour, which a run that will be refused should not spend.
void require_feasible(const OpenRun& run) {
  const Job& job = *run.job;
  if (run.checkpoint) require_resumable(job, *run.checkpoint);
  const Adapter shapes = run.adapter(at::kMeta);
  const RankInfo place{.size = job.settings.train.first_processes};  // the others may be on other machines
  require_fit(memory_report(job, job.plan(shapes, place), shapes, place, run.checkpoint.has_value()));
}

// From the checkpoint alone, since the file that the run started from may be gone.
Adapter resumed_adapter(const Checkpoint& checkpoint, const ExportRecipe& recipe, const Job& job,
                        at::Device device) {
  Adapter adapter(device);
  const NamedTensors values = stored_values(checkpoint.trainables);
  for (const auto& [path, module] : lora_modules(values, recipe)) {
    adapter.import(path, job.weight_shape(path), module);
  }
  const NamedTensors matrices = adapter.tensors();
  for (const auto& [name, stored] : checkpoint.trainables) {
    if (!matrices.contains(name)) adapter.tune(name, values.at(name));
    evict({{name, stored}});
  }
  return adapter;
}

OpenRun open_own_run(const Settings& settings, const TrainRequest& request, Channel& channel) {
  download_for(settings.model, channel);
  channel.report(ProgressEvent{"reading the model and the data", 0, 1});
  const ModelKind& kind = kind_of(settings.model);
  OpenRun run{.job = kind.open_job(settings, channel.stop_token())};
  if (request.place.rank == 0) {
    const OutputFolder output = output_folder(settings, kind.medium);
    require_writable_folder(output.folder);
    run.lock = std::make_unique<FolderLock>(output.folder);
    output.remove_partial_files();
    run.checkpoint = starting_point(request, output, channel);
    if (run.checkpoint) require_own_run(*run.job, request.project, *run.checkpoint);
  }
  if (run.job->lacks_data()) {
    require_feasible(run);
    run.job->make_missing_data(channel);
    run.job = kind.open_job(settings, channel.stop_token());
  }
  return run;
}

}  // namespace

Adapter OpenRun::adapter(at::Device device) const {
  return checkpoint ? resumed_adapter(*checkpoint, record_from(checkpoint->run).task, *job, device)
                    : job->first_adapter(device);
}

// One process of each machine goes ahead, to download and generate what the others then find.
OpenRun open_run(const Settings& settings, const TrainRequest& request, ProcessGroup& group,
                 Channel& channel) {
  OpenRun run = request.place.local_rank == 0 ? open_own_run(settings, request, channel) : OpenRun();
  group.exchange({});
  if (!run.job) run = open_own_run(settings, request, channel);
  share_checkpoint(run.checkpoint, output_folder(settings, run.job->medium), group);
  return run;
}

}  // namespace halftune
