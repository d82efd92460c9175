#include "nn/fast_path.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <iomanip>
#include <optional>

#include "base/error.h"
#include "device/cuda_loading.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "device/graphs.h"
#include "device/out_of_memory.h"
#include "device/transfer.h"
#include "nn/gpu_faults.h"
#include "nn/noise.h"
#include "nn/trace.h"

namespace halftune {
namespace {

std::vector<FastPart*>& fast_parts() {
  static std::vector<FastPart*> all;
  return all;
}

// Autograd's threads ask too, so these two belong to the process.
std::atomic<int> fast_runs = 0;
std::atomic<const FastPart*> part_on_trial = nullptr;

thread_local const FastPath* own_path = nullptr;
thread_local bool forecasts_fast = true;

}  // namespace

at::Tensor TrialInputs::normal(at::IntArrayRef shape, at::ScalarType dtype, double deviation) {
  return uploaded((normal_noise(shape, ++draws_) * deviation).to(dtype), device);
}

std::vector<at::Tensor> TrialInputs::with_gradients(const std::vector<at::Tensor>& outputs,
                                                    const std::vector<at::Tensor>& inputs) {
  std::vector<at::Tensor> results;
  std::vector<at::Tensor> seeds;
  for (const at::Tensor& output : outputs) {
    results.push_back(output.detach());
    seeds.push_back(normal(output.sizes(), output.scalar_type()));
  }
  std::ranges::move(torch::autograd::grad(outputs, inputs, seeds), std::back_inserter(results));
  return results;
}

FastPart::FastPart(const char* name, Trial trial, double tolerance)
    : name_(name), trial_(trial), tolerance_(tolerance) {
  fast_parts().push_back(this);
}

bool FastPart::runs_on(at::Device device) const {
  if (device.is_meta()) {
    const at::Device target = target_of(device);
    return !target.is_cpu() && !target.is_meta() && forecasts_fast && !failed_;
  }
  return !device.is_cpu() && (part_on_trial == this || (fast_runs > 0 && passed_));
}

FastPart::Verdict FastPart::try_on(at::Device gpu) const {
  const auto results = [&](const FastPart* part, at::ScalarType half) {
    const at::AutoGradMode recording(true);
    part_on_trial = part;
    const auto ending = c10::make_scope_exit([] { part_on_trial = nullptr; });
    TrialInputs inputs(gpu, half);
    std::vector<at::Tensor> all = trial_(inputs);
    for (at::Tensor& result : all) result = result.detach().cpu();
    return all;
  };
  Verdict verdict{name_};
  const fs::path record = fault_record(name_, gpu);
  if (std::error_code absent; fs::exists(record, absent))
    return {name_, 0, concat("it has made this GPU fault, as ", record.string(), " records")};
  try {
    for (const auto& [half, rounding] : {std::pair(at::kHalf, 0x1p-11), std::pair(at::kBFloat16, 0x1p-8)}) {
      if (half == at::kBFloat16 && gpu.is_cuda() && !cuda_support().gpus.at(gpu.index()).is_ampere_or_later())
        continue;
      // First, or memory that the kernel leaves unwritten might hold the plain path's results.
      const std::vector<at::Tensor> fast = results(this, half);
      const std::vector<at::Tensor> plain = results(nullptr, half);
      const double tolerance = tolerance_ > 0 ? tolerance_ : 4 * rounding;
      for (std::size_t index = 0; index < plain.size(); ++index) {
        const double error = relative_difference(fast.at(index), plain[index]);
        verdict.error = std::max(verdict.error, error / tolerance);
        if (error <= tolerance || !verdict.problem.empty()) continue;
        verdict.problem = concat("its result ", index + 1, " in ", half == at::kHalf ? "fp16" : "bf16",
                                 " differs from LibTorch's by ", std::setprecision(2), error);
      }
    }
  } catch (const std::exception& error) {
    verdict.problem = problem_of(error);
    if (!has_faulted(gpu)) return verdict;
    fs::create_directories(record.parent_path());
    write_atomically(record, concat(name_, ": ", verdict.problem, "\n"));
    throw GpuFault("The GPU faulted in the trial of the fast path for ", name_, " (", verdict.problem,
                   "). Start Halftune again: from now on, that part takes the plain path.");
  }
  return verdict;
}

std::vector<FastPart::Verdict> FastPart::try_all(at::Device gpu) {
  const ProfiledRange range("trials");
  for (FastPart* part : fast_parts()) part->passed_ = false;
  std::vector<Verdict> verdicts;
  for (const FastPart* part : fast_parts()) verdicts.push_back(part->try_on(gpu));
  for (auto verdict = verdicts.begin(); FastPart * part : fast_parts()) {
    part->passed_ = verdict->problem.empty();
    part->failed_ = !verdict++->problem.empty();
  }
  return verdicts;
}

FastPath::FastPath(at::Device device, bool allowed, Warn warn)
    : device_(device), on_(allowed && !device.is_cpu()), warn_(std::move(warn)), outer_(own_path) {
  std::map<std::string, std::vector<std::string>> by_problem;
  if (on_) use_own_stream(device);
  // Beside another run, its verdicts stand.
  if (on_ && fast_runs == 0) {
    look_for_faults(device);
    for (const auto& [name, error, problem] : FastPart::try_all(device)) {
      if (!problem.empty()) by_problem[problem].push_back(name);
    }
    release_spare_memory(device);
  }
  own_path = this;
  if (on_) ++fast_runs;
  for (const auto& [problem, names] : by_problem) give_way(join(names, ", "), problem);
}

FastPath::~FastPath() {
  own_path = outer_;
  if (on_) --fast_runs;
}

bool FastPath::replays_on(at::Device device) {
  return own_path != nullptr && own_path->on_ && own_path->device_ == device && Graphs::exist_on(device);
}

void FastPath::give_way(const std::string& what, const std::string& problem) {
  if (own_path == nullptr) return;
  own_path->warn_(concat("The slower, plain path is taken for ", what,
                         ", since the fast one failed here: ", problem, ". The results are unharmed."));
}

ForecastPath::ForecastPath(bool fast) : outer_(std::exchange(forecasts_fast, fast)) {}

ForecastPath::~ForecastPath() { forecasts_fast = outer_; }

double relative_difference(const at::Tensor& got, const at::Tensor& wanted) {
  if (got.sizes() != wanted.sizes() || got.scalar_type() != wanted.scalar_type()) return INFINITY;
  const at::Tensor exact = wanted.cpu().to(at::kDouble);
  const auto difference = (got.cpu().to(at::kDouble) - exact).norm().item<double>();
  if (!std::isfinite(difference)) return INFINITY;
  return difference == 0 ? 0 : difference / exact.norm().item<double>();
}

std::string problem_of(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  std::string line =
      split(torch_error == nullptr ? error.what() : torch_error->what_without_backtrace(), '\n').front();
  if (line.ends_with('.')) line.pop_back();
  return line;
}

}  // namespace halftune
