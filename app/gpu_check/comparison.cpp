#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/small_tasks.h"
#include "device/cuda_tuning.h"
#include "nn/noise.h"

namespace halftune {
namespace {

Finding compared(const NamedTensors& actual, const NamedTensors& expected, const Arithmetic& arithmetic) {
  Errors errors(arithmetic.tolerance());
  for (const auto& [name, tensor] : expected) errors.add(name, actual.at(name), tensor);
  return errors.finding();
}

NamedTensors encoder_results(const RandomModel& random, at::Device device, Precision precision) {
  const c10::NoGradGuard no_grad;
  const ImageModel& model = *random.images;
  const WeightSource weights = random_weights(random, {device, precision});
  NamedTensors results = model.text_encoder(weights)({{320, 929, 5, 17}, {7, 8, 640, 333}}, {});
  results["latents"] = model.vae_encoder(weights)(normal_noise({1, 3, 32, 48}, 4).to(device)).mean;
  const at::Tensor latents = normal_noise({1, model.latent_channels, 16, 20}, 5).to(device);
  results["image"] = decode_tiled(model.vae_decoder(weights), latents, 16, model.pixels_per_latent);
  return on_host(results);
}

at::Tensor first_gradients(RandomTask& task) {
  Channel channel;
  const double scale = task.usual_step().scaler.factor();
  (task.loss({1, 0}, task.inputs({1, 0}, channel)).share * scale).backward();
  std::vector<at::Tensor> gradients = task.trainables().gradients();
  for (at::Tensor& gradient : gradients) gradient = gradient.flatten() / scale;
  task.trainables().clear_gradients();
  return at::cat(gradients);
}

void step_up_to(std::int64_t last, Stepper& stepper) {
  Channel channel;
  while (stepper.progress().step < last) {
    if (stepper.step(channel).skipped) throw RunError("step ", stepper.progress().step, " overflowed");
  }
}

// Five steps. One that resumes loads everything anew after the third.
NamedTensors training_results(const TaskSpec& spec, const Setup& setup, bool resumes) {
  std::unique_ptr<RandomTask> task = spec.prepared(setup);
  NamedTensors results = task->outputs();
  results["gradients"] = first_gradients(*task);
  std::optional<Stepper> stepper(std::in_place, *task, task->usual_step());
  if (resumes) {
    step_up_to(3, *stepper);
    const ScratchFolder folder;
    stepper->save(folder.path / "checkpoint", {});
    stepper.reset();
    task = spec.prepared(setup);
    stepper.emplace(*task, task->usual_step()).restore(read_checkpoint(folder.path / "checkpoint"));
  }
  step_up_to(5, *stepper);
  results["trained"] = task->outputs().rbegin()->second;
  return on_host(results);
}

// Compares runs of one task with a straight run on the CPU, in fp32 and with no saver but the quantisation.
class TaskComparison {
 public:
  TaskComparison(Findings& findings, const TaskSpec& spec) : findings_(findings), spec_(spec) {}

  void check(const std::string& subject, const Setup& setup, bool tf32 = false) {
    findings_.check(concat(spec_.name, ", ", subject), [&] {
      NamedTensors& expected = expected_[setup.quantisation];
      if (expected.empty())
        expected = training_results(spec_, {.quantisation = setup.quantisation}, /*resumes=*/false);
      allow_tf32(setup.device, tf32);
      return compared(training_results(spec_, setup, /*resumes=*/true), expected, {setup.precision, tf32});
    });
  }

 private:
  Findings& findings_;
  const TaskSpec& spec_;
  std::map<Quantisation, NamedTensors> expected_;
};

BlockSet every_other_block(const TaskSpec& spec) {
  const std::vector<PassOutline::Block> blocks = spec.costs({}).step.blocks;
  std::vector<std::string> paths;
  for (std::size_t index = 0; index < blocks.size(); index += 2) paths.push_back(blocks[index].path);
  return BlockSet(std::move(paths));
}

// A small model leaves the GPU idle, and a copy that is not waited for would then still come in time.
Finding offloading_keeps_pace(at::Device device) {
  const std::vector<RandomModel> models = random_models(/*full_size=*/true);
  TaskSpec spec{"", *std::ranges::find(models, nullptr, &RandomModel::images), {1024}};
  spec.model.config.vocabulary = 1000;
  spec.model.config.blocks.resize(3);
  return compared(training_results(spec, {.device = device, .memory = {.offloaded = BlockSet::all()}}, false),
                  training_results(spec, {device}, false), {});
}

}  // namespace

void check_tasks(Findings& findings) {
  const at::Device device = findings.device;
  for (const RandomModel& model : random_models(/*full_size=*/false)) {
    if (!model.images) continue;
    for (const Arithmetic& arithmetic : arithmetics_of(device)) {
      findings.check(concat(model.name, ", its text encoder and VAE, ", arithmetic.name()), [&] {
        const NamedTensors expected = encoder_results(model, at::kCPU, Precision::fp32);
        allow_tf32(device, arithmetic.tf32);
        return compared(encoder_results(model, device, arithmetic.precision), expected, arithmetic);
      });
    }
  }
  const std::vector<TaskSpec> specs = small_tasks(findings);
  for (const TaskSpec& spec : specs) {
    TaskComparison comparison(findings, spec);
    for (const Arithmetic& arithmetic : arithmetics_of(device))
      comparison.check(arithmetic.name(), {device, arithmetic.precision}, arithmetic.tf32);
    if (device.is_cpu() || &spec != &specs.front()) continue;
    always_widen_convolutions(true);
    const auto as_usual = c10::make_scope_exit([] { always_widen_convolutions(false); });
    comparison.check("fp16 with fp32 convolutions, as on a GTX 16", {device, Precision::fp16});
  }
}

// In fp32, whose tolerance would show the least fault, and then all together as people use them.
void check_savers(Findings& findings) {
  const at::Device device = findings.device;
  const std::vector<TaskSpec> specs = small_tasks(findings);
  for (const TaskSpec& spec : specs) {
    TaskComparison comparison(findings, spec);
    const bool singly = findings.takes_full_sizes() || spec.adapts_all;
    if (singly || !spec.has_frozen_blocks())
      comparison.check("partial recompute", {.device = device, .memory = {every_other_block(spec)}});
    if (!spec.has_frozen_blocks()) {
      comparison.check("fp16, recompute",
                       {.device = device, .precision = Precision::fp16, .memory = {BlockSet::all()}});
      continue;
    }
    if (singly) {
      for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8, Quantisation::nf4})
        comparison.check(name_of(kind), {.device = device, .quantisation = kind});
    }
    if (singly && !device.is_cpu())
      comparison.check("offload", {.device = device, .memory = {.offloaded = BlockSet::all()}});
    if (findings.takes_full_sizes())
      comparison.check("every saver", with_every_saver(device, Precision::fp32));
    comparison.check("fp16, every saver", with_every_saver(device, Precision::fp16));
  }
  if (findings.takes_full_sizes()) {
    findings.check("large offloaded blocks, against the same on the GPU",
                   [&] { return offloading_keeps_pace(device); });
  }
}

}  // namespace halftune
