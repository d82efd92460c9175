#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

// train.fast: our own GPU kernels, and replayed work. Most GPUs meet them before we can try them, so each
// part is compared with LibTorch's plain path before it is used, and gives way to that if they differ.
namespace halftune {

// Seeded normal values for a part's trial.
class TrialInputs {
 public:
  TrialInputs(at::Device on, at::ScalarType half_dtype) : device(on), half(half_dtype) {}

  at::Tensor normal(at::IntArrayRef shape, at::ScalarType dtype, double deviation = 1);
  // The outputs, and then the inputs' gradients under seeded ones of the outputs.
  std::vector<at::Tensor> with_gradients(const std::vector<at::Tensor>& outputs,
                                         const std::vector<at::Tensor>& inputs);

  at::Device device;
  at::ScalarType half;  // fp16, and then bf16 where the GPU has it

 private:
  std::uint64_t draws_ = 0;
};

// One is defined at namespace scope beside each operation that has a kernel.
class FastPart {
 public:
  // Calls the operation as its users do, in every way that reaches another kernel or branch, and at odd
  // sizes. It is run with only this part on, and with all off. It should take a few MB at most.
  using Trial = std::vector<at::Tensor> (*)(TrialInputs&);

  // The tolerance is of each result's relative error. 0 means four roundings of the half type.
  FastPart(const char* name, Trial trial, double tolerance = 0);

  // In a trace, whether it will run on the target.
  bool runs_on(at::Device device) const;

  struct Verdict {
    std::string name;
    double error = 0;     // the worst, as a share of its tolerance
    std::string problem;  // empty if it passed
  };
  // Of every part, tried anew.
  static std::vector<Verdict> try_all(at::Device gpu);

 private:
  Verdict try_on(at::Device gpu) const;

  const char* name_;
  Trial trial_;
  double tolerance_;
  std::atomic<bool> passed_ = false;
  std::atomic<bool> failed_ = false;
};

// While it lives, work on that device takes the fast path, if that is allowed. It tries every part first.
class FastPath {
 public:
  using Warn = std::function<void(const std::string&)>;

  FastPath(at::Device device, bool allowed, Warn warn);
  FastPath(const FastPath&) = delete;
  FastPath& operator=(const FastPath&) = delete;
  ~FastPath();

  // Whether this thread's work on that device may be recorded and replayed.
  static bool replays_on(at::Device device);
  // Tells the user that some of this thread's work takes the plain path, and why.
  static void give_way(const std::string& what, const std::string& problem);

 private:
  at::Device device_;
  bool on_;
  Warn warn_;
  const FastPath* outer_;
};

// While it lives, this thread's traces forecast the fast path or the plain one. Otherwise they take the fast.
class ForecastPath {
 public:
  explicit ForecastPath(bool fast);
  ForecastPath(const ForecastPath&) = delete;
  ForecastPath& operator=(const ForecastPath&) = delete;
  ~ForecastPath();

 private:
  bool outer_;
};

// |got - wanted| / |wanted|, on the host. Infinite unless both have one shape and are finite.
double relative_difference(const at::Tensor& got, const at::Tensor& wanted);

// The first line of what a failure says.
std::string problem_of(const std::exception& error);

}  // namespace halftune
