#pragma once

#include <c10/core/GradMode.h>

#include <thread>

#include "device/device.h"
#include "nn/block.h"
#include "tests/support/tensors.h"
#include "tests/support/thread_group.h"
#include "train/recovery.h"
#include "train/trainer.h"

// A toy run that runs out of memory wherever a test tells it to.
namespace halftune {

inline void run_out() { TORCH_CHECK_WITH(OutOfMemoryError, false, "no room"); }

// Three layers in a row, each a block. It names each place that it comes to, and fails at those in `faults`.
struct HungryTask : Task {
  HungryTask() {
    for (int index = 0; index < 3; ++index) {
      weights[concat("toy.", index, ".weight")] =
          (at::arange(6400, at::kFloat).view({80, 80}).mul(index + 1).sin() / 9).set_requires_grad(true);
    }
  }
  void come_to(const std::string& place) const {
    on_place(place);
    if (const auto fault = faults.find(place); fault != faults.end()) {
      faults.erase(fault);
      fail();
    }
  }
  void load(const std::string& place) {
    loaded = false;
    come_to(place);
    loaded = true;
  }

  void prepare(Channel& /*channel*/) override { load("prepare"); }
  void reload(const PrecisionPlan& /*precision*/) override { load("reload"); }
  void use_memory_plan(const MemoryPlan& plan) override {
    if (std::exchange(memory, plan).offloaded != plan.offloaded) load("offload");
  }
  Trainables trainables() const override { return Trainables(weights); }
  NamedTensors frozen_tensors() const override { return {}; }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 2; }
  PartLoss loss(const PartRequest& request, const PartInputs& /*inputs*/) override {
    EXPECT_TRUE(loaded);
    const std::string part = request.watch != nullptr ? "rescue" : concat(request.step, ".", request.part);
    come_to("inputs " + part);
    const at::Tensor input =
        at::arange(80, at::kFloat).add(2 * request.step + request.part).cos().unsqueeze(0);
    // Its node still waits when the backward pass fails in the layers, and holds this much.
    const at::Tensor aside = (weights.begin()->second * at::zeros({80, 80})).sum();
    at::Tensor hidden = input;
    for (const auto& [name, weight] : weights) {
      const bool again = memory.recomputed.contains(name);
      const auto block = [this, again, part, matrix = weight](at::TensorList inputs) {
        if (again && c10::GradMode::is_enabled()) come_to("recomputing " + part);
        return Tensors{inputs[0].mm(matrix).tanh()};
      };
      hidden = run_block({name}, block, {hidden}, {.recompute = memory.recomputed}).front();
    }
    come_to("forward " + part);
    hidden.register_hook([this, part](const at::Tensor& /*gradient*/) { come_to("backward " + part); });
    const at::Tensor error = (hidden - input).square().mean() * (request.step == poisoned_step ? NAN : 1);
    return {error + aside, {{concat("image ", request.part), 1}}, error.detach().view(1)};
  }
  std::optional<Validation> validate(const NamedTensors& values, Channel& /*channel*/) override {
    EXPECT_TRUE(loaded);
    come_to("validation");
    return Validation{values.begin()->second.sum().item<double>()};
  }
  std::optional<TrialLosses> verify_result(const NamedTensors& /*values*/, Channel& /*channel*/) override {
    come_to("trial");
    return std::nullopt;
  }
  void preview(const NamedTensors& /*values*/, std::int64_t step, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    EXPECT_TRUE(loaded);
    come_to(concat("preview ", step));
  }
  std::optional<PreviewPlan> preview_plan() const override { return drawn; }
  void export_to(const NamedTensors& /*values*/, const fs::path& path, std::int64_t step) const override {
    come_to(concat("export ", step));
    write_atomically(path, "toy");
  }

  NamedTensors weights;
  MemoryPlan memory;
  PreviewPlan drawn;
  bool loaded = true;
  std::int64_t poisoned_step = 0;
  mutable std::multiset<std::string> faults;
  std::function<void()> fail = run_out;
  std::function<void(const std::string&)> on_place = [](const std::string& /*place*/) {};
};

// Recomputes, and then offloads one block after another.
inline std::optional<MemoryPlan> next_toy_plan(const RunPlan& plan) {
  if (plan.memory.recomputed.empty()) return MemoryPlan{BlockSet::all()};
  std::vector<std::string> offloaded = plan.memory.offloaded.paths();
  if (offloaded.size() == 2) return std::nullopt;
  offloaded.push_back(concat("toy.", offloaded.size()));
  return MemoryPlan{BlockSet::all(), BlockSet(offloaded)};
}

struct HungryRun {
  explicit HungryRun(std::multiset<std::string> faults = {}) {
    task.faults = std::move(faults);
    // Threads would only wait for each other, through some hundreds of tiny runs.
    use_threads(1);
  }
  ~HungryRun() { use_threads(0); }

  FinishedEvent train(ProcessGroup& group = ProcessGroup::alone()) {
    return Trainer(task, options, channel, group).run();
  }

  template <typename Kind>
  std::vector<Kind> all() {
    std::ranges::move(channel.take_events(), std::back_inserter(events));
    std::vector<Kind> found;
    for (const Event& event : events) {
      if (const auto* one = std::get_if<Kind>(&event)) found.push_back(*one);
    }
    return found;
  }
  std::vector<std::string> changes() {
    std::vector<std::string> words;
    for (const MemoryPlanEvent& event : all<MemoryPlanEvent>()) words.push_back(event.in_words());
    return words;
  }
  std::string warnings() {
    std::string words;
    for (const WarningEvent& event : all<WarningEvent>()) words += event.message;
    return words;
  }
  Checkpoint checkpoint(std::int64_t step) const {
    return read_checkpoint(options.saving.output.checkpoint(step));
  }
  // The bits of all that a resume would go on from.
  std::string state(std::int64_t step) const {
    const Checkpoint stored = checkpoint(step);
    return concat(fingerprint(stored.trainables), fingerprint(stored.optimizer), fingerprint(stored.ema), " ",
                  stored.progress.updates, " ", stored.progress.averaged_updates, " ",
                  stored.progress.scaler.scale);
  }
  // All that the run has said of its steps and its images.
  std::vector<double> figures() {
    std::vector<double> numbers;
    for (const StepEvent& event : all<StepEvent>())
      numbers.insert(numbers.end(), {event.loss, event.gradient_norm, event.scale});
    for (const InspectionEvent& event : all<InspectionEvent>())
      std::ranges::copy(event.update, std::back_inserter(numbers));
    for (const SourceLossesEvent& event : all<SourceLossesEvent>()) {
      for (const SourceLoss& source : event.sources)
        numbers.insert(numbers.end(), {source.loss, static_cast<double>(source.looks)});
    }
    return numbers;
  }

  ScratchFolder folder;
  HungryTask task;
  Channel channel;
  std::vector<Event> events;
  TrainerOptions options{
      .steps = 4,
      .step = {.schedule = {.peak = 0.01},
               .clip_norm = 0.1,
               .scaler = {.enabled = true, .growth_interval = 2},
               .ema_decay = 0.9},
      .plan = {.precision = PrecisionPlan::uniform({"toy"}, Precision::fp32, "")},
      .saving = {.output = {folder.path(), "toy"}},
      .recovery = {.thriftier = next_toy_plan,
                   .record =
                       [](std::int64_t step, const MemoryPlan& memory) {
                         return nlohmann::json::array(
                             {step, memory.offloaded.paths().size(), memory.preview.tile_side});
                       },
                   .remedies = "Buy more."}};
};

inline void train_together(HungryRun& first, HungryRun& second) {
  ThreadGroup::Link link;
  const std::jthread follower([&] {
    ThreadGroup group(1, link);
    EXPECT_THROW(second.train(group), ProcessGroupEnded);
  });
  ThreadGroup group(0, link);
  first.train(group);
}

}  // namespace halftune
