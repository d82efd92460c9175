#include <cmath>

#include "device/cuda_tuning.h"
#include "device/device.h"
#include "project/consistency.h"
#include "project/snapshot.h"
#include "tasks/forecast/forecast.h"

namespace halftune {
namespace {

struct Remedy {
  std::string words;
  std::function<void(Settings&)> apply;
};

// Changes of one setting, from the mildest to the harshest.
using Remedies = std::vector<Remedy>;

template <typename Section, typename Field, typename Choice>
Remedy choosing(const char* key, Section Settings::* section, Field Section::* field, Choice choice) {
  return {concat(key, " = \"", name_of(choice), "\""),
          [=](Settings& tried) { tried.*section.*field = choice; }};
}

Remedy smaller_base(const PrecisionSettings& precision, BasePrecision base) {
  Remedy remedy = choosing("precision.base", &Settings::precision, &PrecisionSettings::base, base);
  // The arithmetic would otherwise change to fp16. Either takes the same memory.
  if (precision.base == BasePrecision::bf16 && base != BasePrecision::fp16)
    remedy.words += " with precision.compute = \"bf16\"";
  if (precision.matmul == Matmul::eight_bit && base == BasePrecision::nf4) {
    remedy.words += " and precision.matmul = \"half\"";
    remedy.apply = [choose = remedy.apply](Settings& tried) {
      choose(tried);
      tried.precision.matmul = Matmul::half;
    };
  }
  return remedy;
}

Remedies smaller_batches(const TrainSettings& train) {
  Remedies remedies;
  for (std::int64_t size = train.batch_size / 2; size > 0; --size) {
    if (train.batch_size % size != 0) continue;
    const std::int64_t accumulation = train.accumulation * train.batch_size / size;
    remedies.push_back({concat("train.batch_size = ", size, " with train.accumulation = ", accumulation),
                        [=](Settings& tried) {
                          tried.train.batch_size = size;
                          tried.train.accumulation = accumulation;
                        }});
  }
  return remedies;
}

// Down to half the side of an image, or an eighth of a text. Less would be another project.
Remedies smaller_inputs(const Job& job) {
  Remedies remedies;
  const std::int64_t size = job.input_size();
  if (job.medium == Medium::text) {
    constexpr std::int64_t step = 32;
    for (const std::int64_t eighths : {6, 4, 3, 2, 1}) {
      const std::int64_t length = size * eighths / 8 / step * step;
      if (length == 0) break;
      remedies.push_back({concat("train.sequence_length = ", length),
                          [=](Settings& tried) { tried.train.sequence_length = length; }});
    }
    return remedies;
  }
  const std::int64_t step = std::max<std::int64_t>(size > 256 ? 64 : 16, job.family->side_multiple);
  for (std::int64_t side = (size - 1) / step * step; side > 0 && 2 * side >= size; side -= step) {
    const auto is_above = [=](const DatasetSettings& dataset) { return dataset.resolution > side; };
    remedies.push_back(
        {concat("train.resolution = ", side,
                std::ranges::any_of(job.settings.datasets, is_above) ? " with no dataset.resolution above it"
                                                                     : ""),
         [=](Settings& tried) {
           tried.train.resolution = side;
           for (DatasetSettings& dataset : tried.datasets) {
             if (is_above(dataset)) dataset.resolution = side;
           }
         }});
  }
  return remedies;
}

// Those that change the result least come first.
std::vector<Remedies> remedies_for(const Job& job) {
  const Settings& settings = job.settings;
  const TrainSettings& train = settings.train;
  std::vector<Remedies> all;
  if (train.recompute == Switch::off)
    all.push_back(
        {choosing("train.recompute", &Settings::train, &TrainSettings::recompute, Switch::automatic)});
  if (train.shard == Switch::off && train.first_processes > 1)
    all.push_back({choosing("train.shard", &Settings::train, &TrainSettings::shard, Switch::on)});
  if (train.offload == Switch::off)
    all.push_back({choosing("train.offload", &Settings::train, &TrainSettings::offload, Switch::automatic)});
  all.push_back(smaller_batches(train));

  // Prodigy's learning rate would suit no other.
  Remedies& optimizers = all.emplace_back();
  for (const OptimizerKind kind : {OptimizerKind::adamw8bit, OptimizerKind::adafactor}) {
    if (train.optimizer != OptimizerKind::prodigy)
      optimizers.push_back(choosing("train.optimizer", &Settings::train, &TrainSettings::optimizer, kind));
  }
  Remedies& bases = all.emplace_back();
  for (const BasePrecision base : {BasePrecision::fp16, BasePrecision::int8, BasePrecision::nf4}) {
    bases.push_back(smaller_base(settings.precision, base));
  }
  all.push_back({{"train.ema_decay = 0", [](Settings& tried) { tried.train.ema_decay = 0; }}});
  all.push_back(smaller_inputs(job));
  return all;
}

// Forecasts the job under other settings.
struct RemedyTrial {
  const Job& job;
  const RunPlan& plan;
  const Adapter& adapter;
  const MemoryLimit& limit;
  bool resumes = false;

  // The least that the run could take. Settings that would be refused take everything.
  std::int64_t need(const Remedies& remedies) const {
    Settings tried = job.settings;
    for (const Remedy& remedy : remedies) remedy.apply(tried);
    if (resumes &&
        !std::ranges::all_of(compare_settings(job.settings, tried), &SettingChange::allowed_on_resume))
      return INT64_MAX;
    try {
      require_consistent(tried, job.medium);
      RunPlan changed = plan;
      changed.precision = job.precision_plan(tried.precision);
      changed.sharded = plan.sharded || (plan.processes > 1 && tried.train.shard == Switch::on);
      const RunCosts costs = training_costs(job, tried, changed, adapter);
      const MemorySwitches switches = memory_switches(tried.train);
      const MemoryPlan thriftiest = thriftiest_plan(costs, switches);
      if (offloaded_bytes(costs, thriftiest) > limit.offloaded &&
          offloaded_bytes(costs, fastest_plan(costs, switches, limit.aim)) > limit.offloaded)
        return INT64_MAX;
      return unavoidable_peak(costs, thriftiest);
    } catch (const InputError&) {
      return INT64_MAX;
    }
  }
};

Remedies each_enough(const RemedyTrial& trial, const std::vector<Remedies>& all, std::int64_t limit) {
  Remedies found;
  for (const Remedies& remedies : all) {
    const auto enough =
        std::ranges::find_if(remedies, [&](const Remedy& remedy) { return trial.need({remedy}) <= limit; });
    if (enough != remedies.end()) found.push_back(*enough);
  }
  return found;
}

// Empty if not even all of them are enough.
Remedies enough_together(const RemedyTrial& trial, const std::vector<Remedies>& all, std::int64_t limit) {
  Remedies chosen;
  std::int64_t least = trial.need({});
  for (const Remedies& remedies : all) {
    const Remedies before = chosen;
    for (const Remedy& remedy : remedies) {
      Remedies tried = before;
      tried.push_back(remedy);
      if (least <= limit) break;
      // One that gains nothing yet may once another phase is no longer the peak.
      if (const std::int64_t need = trial.need(tried); need <= least) {
        least = need;
        chosen = std::move(tried);
      }
    }
  }
  if (least > limit) return {};
  for (auto index = std::ssize(chosen); index-- > 0;) {
    Remedies fewer = chosen;
    fewer.erase(fewer.begin() + index);
    if (trial.need(fewer) <= limit) chosen = std::move(fewer);
  }
  return chosen;
}

std::string listed(const Remedies& remedies) {
  std::vector<std::string> words(remedies.size());
  std::ranges::transform(remedies, words.begin(), &Remedy::words);
  return join(words, "; ");
}

}  // namespace

std::string memory_remedies(const Job& job, const RunPlan& plan, const Adapter& adapter,
                            const MemoryLimit& limit, bool resumes) {
  const RemedyTrial trial{job, plan, adapter, limit, resumes};
  const std::vector<Remedies> all = remedies_for(job);
  Remedies enough = each_enough(trial, all, limit.bytes);
  const Remedies together = enough.empty() ? enough_together(trial, all, limit.bytes) : Remedies();

  // A GPU is held to a limit that the user gives, so the one that is named leaves some room.
  const std::int64_t need = std::min(trial.need({}), INT64_MAX / 2) / (100 - fragmentation_percent) * 100;
  // The computer's own memory has no allowance that a higher limit could use.
  if (need <= (plan.device.is_cpu() ? memory_use(plan.device).total : usable_memory(plan.device)) &&
      (job.settings.train.memory_limit_gib || !plan.device.is_cpu())) {
    const double steps_in_a_gib = need > (1 << 30) ? 10 : 1000;
    const double gib = std::ceil(static_cast<double>(need) / 0x1p30 * steps_in_a_gib) / steps_in_a_gib;
    enough.push_back({concat("train.memory_limit_gib = ", gib)});
  }
  std::vector<std::string> ways;
  if (!together.empty()) ways.push_back("all of these: " + listed(together));
  if (!enough.empty()) ways.push_back((enough.size() > 1 ? "any one of these: " : "") + listed(enough));
  if (ways.empty()) return "No setting would make it fit. Use a device with more memory, or a smaller model.";
  return concat("It would fit with ", join(ways, ". It would also fit with "), ".");
}

// Only what these settings have not done yet, and apart by what a resume allows.
std::string remedies_for_shortage(const Job& job, at::Device device) {
  const Settings& settings = job.settings;
  const TrainSettings& train = settings.train;
  std::vector<std::string> same_run;
  if (train.recompute == Switch::off) same_run.emplace_back("set train.recompute = \"auto\"");
  const bool frozen = settings.task != TaskKind::full;
  if (train.offload == Switch::off && !device.is_cpu() && frozen)
    same_run.emplace_back("set train.offload = \"auto\"");
  if (train.shard != Switch::on && train.first_processes > 1)
    same_run.emplace_back("set train.shard = \"on\"");
  if (settings.precision.base == BasePrecision::fp32) {
    same_run.emplace_back("set precision.base = \"fp16\"");
  } else if (settings.precision.base != BasePrecision::nf4 && frozen) {
    same_run.push_back("set " + smaller_base(settings.precision, BasePrecision::nf4).words);
  }
  if (job.medium == Medium::text) same_run.emplace_back("lower train.sequence_length");
  same_run.emplace_back("close other programs");

  std::vector<std::string> new_run;
  if (train.batch_size > 1) new_run.emplace_back("lower train.batch_size and raise train.accumulation");
  if (job.medium != Medium::text) new_run.emplace_back("lower train.resolution");
  if (train.optimizer == OptimizerKind::adamw) new_run.emplace_back("set train.optimizer = \"adamw8bit\"");
  return concat("To resume, ", join(same_run, ", or "), new_run.empty() ? "" : ". For a new run, ",
                join(new_run, ", or "), ".");
}

}  // namespace halftune
