#include "device/cuda_tuning.h"
#include "device/device.h"
#include "nn/fast_path.h"
#include "tasks/forecast/forecast.h"

namespace halftune {
namespace {

// A GPU's memory also holds the driver's context.
constexpr std::int64_t driver_context_bytes = std::int64_t{600} << 20U;

// The computer's own memory needs more room than a GPU's, since the system and other programs live there
// too, and running out of it kills rather than throws.
constexpr std::int64_t host_aim_percent = 85;
// What the process and the system need beside offloaded blocks.
constexpr std::int64_t host_reserve_bytes = std::int64_t{2} << 30U;
constexpr std::int64_t forecast_error_percent = 15;

MemoryLimit limit_of(std::int64_t bytes, std::string origin, std::int64_t percent = aim_percent) {
  return {bytes, bytes / 100 * percent, std::move(origin)};
}

std::int64_t blocks_among(const PassOutline& pass, const BlockSet& blocks) {
  return std::ranges::count_if(pass.blocks,
                               [&](const PassOutline::Block& block) { return blocks.contains(block.path); });
}

// A block that trains has nothing to offload.
std::int64_t offloaded_blocks(const PassOutline& pass, const BlockSet& blocks) {
  return std::ranges::count_if(pass.blocks, [&](const PassOutline::Block& block) {
    return block.weights > 0 && blocks.contains(block.path);
  });
}

// What the plan does, and why.
std::string plan_in_words(const MemoryReport& report, const RunCosts& costs, const MemoryPlan& plan,
                          MemorySwitches switches, std::int64_t aim) {
  std::vector<std::string> sentences;
  std::vector<std::string> chosen;
  MemoryPlan forced;
  const auto tell = [&](BlockSet MemoryPlan::* blocks, std::int64_t count, Switch setting, const char* done,
                        const char* key) {
    if (count == 0) return;
    if (setting != Switch::on)
      return chosen.push_back(
          concat(count, " of ", report.blocks, count == 1 ? " blocks is " : " blocks are ", done));
    forced.*blocks = plan.*blocks;
    sentences.push_back(concat("Every block is ", done, ", since ", key, " is on."));
  };
  tell(&MemoryPlan::recomputed, report.recomputed, switches.recompute, "recomputed (gradient checkpointing)",
       "train.recompute");
  tell(&MemoryPlan::offloaded, report.offloaded, switches.offload, "offloaded", "train.offload");
  if (!chosen.empty()) {
    forced.preview = plan.preview;
    const std::int64_t plain =
        std::max(training_peak(costs, forced), report.previews_fit ? preview_peak(costs, forced) : 0);
    const std::string reason = plain <= aim ? "this run has been short of memory before"
                                            : concat("it would otherwise take ", readable_bytes(plain),
                                                     plain <= report.limit ? " and leave little room" : "");
    sentences.push_back(concat(join(chosen, " and "), ", since ", reason, "."));
  }
  if (sentences.empty()) sentences.emplace_back("It needs no gradient checkpointing or offloading.");
  if (report.preview > 0 && report.previews_fit) {
    if (plan.preview.prompts_apart) sentences.emplace_back("Previews take their two prompts in turn.");
    if (plan.preview.tile_side != PreviewPlan().tile_side)
      sentences.emplace_back("Previews are decoded in smaller tiles.");
  }
  return concat("The run should take ", readable_bytes(report.peak), " of ", readable_bytes(report.limit),
                " (", report.limit_origin, "). ", join(sentences, " "));
}

std::string preview_warning(const MemoryReport& report, Medium medium) {
  return concat("A preview would take ", readable_bytes(report.preview), ", and the limit is ",
                readable_bytes(report.limit), ", so this run makes none. ",
                medium == Medium::text ? "Shorten preview.prompts, or lower preview.max_tokens."
                                       : "Lower preview.width and preview.height.");
}

MemoryLimit limit_in_group(const TrainSettings& train, const RunCosts& costs, const RunPlan& plan,
                           const RankInfo& place) {
  MemoryLimit limit = memory_limit(train, costs.device, place);
  const std::int64_t share = host_memory_bytes() / place.local_size;
  limit.offloaded = std::max(share - host_reserve_bytes, share / 100 * host_aim_percent);
  if (!costs.device.is_cpu() || train.memory_limit_gib || place.local_size == 1 || plan.sharded) return limit;
  // Processes that map one model hold its weights only once.
  const std::int64_t left =
      host_memory_bytes() - (place.local_size - 1) * (training_peak(costs, plan.memory) - costs.step.weights);
  if (left > limit.bytes) {
    limit.bytes = left;
    limit.origin = "what the other processes leave of the computer's memory";
  }
  return limit;
}

void plan_scoring(const Job& job, std::int64_t peak, MemoryReport& report) {
  const Scoring scoring = job.scoring();
  report.scores_previews = scoring != Scoring::never && peak <= report.limit;
  if (scoring != Scoring::always || job.settings.preview.every == 0 || !report.previews_fit) return;
  if (report.scores_previews) {
    report.peak = std::max(report.peak, peak);
  } else {
    report.warnings.push_back(concat("Previews are not scored, since that would take ", readable_bytes(peak),
                                     ", and the limit is ", readable_bytes(report.limit), "."));
  }
}

RunCosts& traces_of(const Job& job, const Settings& tried, const RunPlan& plan, const Adapter& adapter) {
  const TrainSettings& train = tried.train;
  std::string key =
      concat(plan.device, " ", train.batch_size, " ", train.resolution.value_or(0), " ",
             train.sequence_length.value_or(0), " ", adapter.tensors().size(), name_of(train.fast));
  key += name_of(plan.precision.matmul);
  for (const auto& [module, rule] : plan.precision.rules)
    key += concat(" ", module, name_of(rule.storage), name_of(rule.quantisation));
  for (const DatasetSettings& dataset : tried.datasets) key += concat(" ", dataset.resolution.value_or(0));
  const ForecastPath path(train.fast == Fast::automatic);
  if (!job.traces.contains(key)) job.traces[key] = job.passes(tried, plan, adapter);
  return job.traces[key];
}

}  // namespace

MemoryLimit memory_limit(const TrainSettings& train, at::Device device, const RankInfo& place) {
  return memory_limit(train, device, place, memory_use(device).total);
}

MemoryLimit memory_limit(const TrainSettings& train, at::Device device, const RankInfo& place,
                         std::int64_t total) {
  if (train.memory_limit_gib) {
    const auto bytes = static_cast<std::int64_t>(*train.memory_limit_gib * 0x1p30);
    return {
        bytes, aim_under_cap(device, bytes),
        "train.memory_limit_gib" + (bytes > total ? ", though the device has " + readable_bytes(total) : "")};
  }
  if (device.is_cpu()) {
    return limit_of(
        total / place.local_size,
        place.local_size == 1 ? "the computer's memory" : "each process's share of the computer's memory",
        host_aim_percent);
  }
  const std::int64_t whole = total - (device.is_cuda() ? driver_context_bytes : 0);
  const std::int64_t usable = train.has_device_alone ? whole : std::min(whole, usable_memory(device));
  const std::int64_t limit = usable - (device.is_cuda() ? usable / 100 * fragmentation_percent : 0);
  if (limit == total) return limit_of(total, "the device's memory");
  // A desktop takes some, and is not worth closing.
  const bool is_shared = whole - usable > total / 8;
  return limit_of(limit, concat("the GPU's ", readable_bytes(total), ", less ", readable_bytes(total - limit),
                                is_shared ? " that other programs are using; close them to get it back"
                                          : " for its driver, the desktop and fragmentation"));
}

MemorySwitches memory_switches(const TrainSettings& train) { return {train.recompute, train.offload}; }

RunCosts training_costs(const Job& job, const Settings& settings, const RunPlan& plan,
                        const Adapter& adapter) {
  const TrainSettings& train = settings.train;
  RunCosts costs = traces_of(job, settings, plan, adapter);
  costs.previews.reset();
  costs.device = plan.device;
  const ForecastPath path(train.fast == Fast::automatic);
  costs.held = training_bytes(adapter.tensors(), train.optimizer, train.ema_decay > 0, plan.device);
  costs.accumulates = costs.accumulates || train.batches_per_step() > plan.processes;
  costs.processes = plan.processes;
  return plan.sharded ? sharded_costs(std::move(costs), adapter.tuned()) : costs;
}

RunCosts run_costs(const Job& job, const RunPlan& plan, const Adapter& adapter) {
  RunCosts costs = training_costs(job, job.settings, plan, adapter);
  if (job.settings.preview.every == 0) return costs;
  std::optional<PreviewCosts>& previews = traces_of(job, job.settings, plan, adapter).previews;
  const ForecastPath path(job.settings.train.fast == Fast::automatic);
  if (!previews) previews = job.preview_costs(plan, adapter);
  costs.previews = previews;
  return costs;
}

bool fits_in_memory(const Job& job, const RunPlan& plan, const Adapter& adapter, const RankInfo& place) {
  const RunCosts costs = training_costs(job, job.settings, plan, adapter);
  const MemoryLimit limit = limit_in_group(job.settings.train, costs, plan, place);
  return training_peak(costs, plan.memory) <= limit.bytes &&
         offloaded_bytes(costs, plan.memory) <= limit.offloaded;
}

MemoryReport memory_report(const Job& job, const RunPlan& plan, const Adapter& adapter, const RankInfo& place,
                           bool resumes) {
  const TrainSettings& train = job.settings.train;
  RunCosts costs = run_costs(job, plan, adapter);
  const MemoryLimit limit = limit_in_group(train, costs, plan, place);
  costs.replays = train.fast == Fast::automatic && has_room_to_replay(costs, plan.memory, limit.aim);
  MemoryReport report{.caching = caching_peak(costs),
                      .training = training_peak(costs, plan.memory),
                      .preview = preview_peak(costs, plan.memory),
                      .limit = limit.bytes,
                      .limit_origin = limit.origin,
                      .blocks = std::ssize(costs.step.blocks),
                      .recomputed = blocks_among(costs.step, plan.memory.recomputed),
                      .offloaded = offloaded_blocks(costs.step, plan.memory.offloaded)};
  report.replays = costs.replays;
  // A preview fails safely on a GPU, so there it gets the benefit of the forecast's error.
  report.previews_fit =
      report.preview <= limit.bytes + (plan.device.is_cpu() ? 0 : limit.bytes / 100 * forecast_error_percent);
  const bool caching_fits = report.caching <= limit.bytes;
  report.peak = std::max({unavoidable_peak(costs, plan.memory), caching_fits ? report.caching : 0,
                          report.previews_fit ? std::min(report.preview, limit.bytes) : 0});
  plan_scoring(job, scoring_peak(costs, plan.memory, likeness_model_bytes), report);
  report.plan = plan_in_words(report, costs, plan.memory, memory_switches(train), limit.aim);
  report.sharded = plan.sharded;
  if (plan.sharded) {
    report.plan +=
        concat(" Each of the ", plan.processes, " processes holds a share of every block, since ",
               train.shard == Switch::on ? "train.shard is on." : "the whole model would not fit.");
  }
  if (train.offload == Switch::on && report.offloaded == 0) {
    report.warnings.push_back(concat("train.offload is on, but has no effect ",
                                     plan.device.is_cpu() ? "on the CPU" : "on blocks that train",
                                     ". Remove it."));
  }
  if (report.peak > limit.bytes) {
    report.problem = concat(
        "This run does not fit: ", report.peak > report.training ? "encoding its inputs" : "a step",
        " would take ", readable_bytes(report.peak), ", and the limit is ", readable_bytes(limit.bytes), " (",
        limit.origin, "). ", memory_remedies(job, plan, adapter, limit, resumes));
    return report;
  }
  if (const std::int64_t waiting = offloaded_bytes(costs, plan.memory); waiting > limit.offloaded) {
    report.problem =
        concat("This run does not fit: its offloaded blocks would take ", readable_bytes(waiting),
               " of the computer's memory, which has room for ", readable_bytes(limit.offloaded),
               place.local_size > 1 ? " for each process. " : ". ",
               memory_remedies(job, plan, adapter, limit, resumes));
    return report;
  }
  if (!caching_fits) {
    report.warnings.push_back(concat("Encoding the largest image or a caption would take ",
                                     readable_bytes(report.caching), ", and the limit is ",
                                     readable_bytes(limit.bytes),
                                     ". The CPU will encode what does not fit, which is slower."));
  }
  if (!report.previews_fit) report.warnings.push_back(preview_warning(report, job.medium));
  return report;
}

}  // namespace halftune
