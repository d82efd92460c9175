#include "app/gpu_check/measurement.h"

#include <chrono>

#include "app/gpu_check/findings.h"
#include "app/gpu_check/measures.h"
#include "device/cuda_loading.h"
#include "device/cuda_tuning.h"
#include "device/out_of_memory.h"

namespace halftune {
namespace {

template <typename Choice>
Choice requested(const nlohmann::json& request, const char* key, Choice usual) {
  const std::string name = request.value(key, name_of(usual));
  const std::optional<Choice> choice = parse_choice<Choice>(name);
  if (!choice) throw InputError(name, " is no ", key, ".");
  return *choice;
}

TaskSpec requested_task(const nlohmann::json& request) {
  const std::vector<RandomModel> models = all_random_models();
  const auto name = request.at("model").get<std::string>();
  const auto model = std::ranges::find(models, name, &RandomModel::name);
  if (model == models.end()) throw InputError("No random model is called ", name, ".");
  TaskSpec spec = lora_on(*model);
  spec.buckets = request.value("buckets", 1);
  spec.random_crop = request.value("random_crop", false);
  return spec;
}

Setup requested_setup(const nlohmann::json& request, at::Device device) {
  Setup setup{.device = device,
              .precision = has_bf16(device) ? Precision::bf16 : Precision::fp16,
              .quantisation = requested(request, "base", Quantisation::none),
              .draws_weights_on_device = true,
              .matmul = requested(request, "matmul", Matmul::half)};
  if (setup.matmul == Matmul::eight_bit && setup.quantisation == Quantisation::none) {
    const bool has_fp8 = !device.is_cuda() || cuda_support().gpus.at(device.index()).is_ada_or_later();
    setup.quantisation = has_fp8 ? Quantisation::fp8 : Quantisation::int8;
  }
  return setup;
}

// Of the second half, since the first holds the prompt and the recording.
double seconds_a_token(const RandomTask& task, std::int64_t tokens) {
  std::vector<std::chrono::steady_clock::time_point> arrivals;
  task.write(2 * tokens, [&](std::int64_t) {
    arrivals.push_back(std::chrono::steady_clock::now());
    return true;
  });
  if (std::ssize(arrivals) != 2 * tokens) throw InputError("That model writes no text.");
  return std::chrono::duration<double>(arrivals.back() - arrivals[tokens - 1]).count() /
         static_cast<double>(tokens);
}

}  // namespace

nlohmann::json measurement(const nlohmann::json& request, c10::Device device) {
  const TaskSpec spec = requested_task(request);
  const Setup setup = requested_setup(request, device);
  const int steps = request.at("steps");
  if (steps < 1 || spec.buckets < 1) throw InputError("steps and buckets must be at least 1.");
  nlohmann::json answer;
  allow_tf32(device, PrecisionSettings().tf32);
  const FastPath path(device, true,
                      [&](const std::string& warning) { answer["warnings"].push_back(warning); });
  const auto shortage = attempt(device, [&] {
    const std::unique_ptr<RandomTask> task = spec.prepared(setup);
    const Meter meter(device);
    StepOptions options = task->usual_step();
    options.optimizer.kind = requested(request, "optimizer", OptimizerKind::adamw);
    answer["seconds"] = request.value("generates", false) ? seconds_a_token(*task, std::int64_t{8} * steps)
                                                          : meter.seconds_a_step(*task, options, steps);
    answer["peak"] = meter.peak_reserved();
    answer["trained"] = total_bytes(task->adapter().tensors()) / element_bytes(Precision::fp32);
  });
  if (shortage) answer["skipped"] = "it does not fit this GPU";
  return answer;
}

}  // namespace halftune
