#include "app/gpu_check/findings.h"

#include <ATen/ATen.h>

#include <array>
#include <iomanip>
#include <iostream>

#include "base/strings.h"
#include "device/cuda_loading.h"
#include "device/cuda_tuning.h"
#include "device/device.h"

namespace halftune {
namespace {

std::string in_two_digits(double number) { return concat(std::scientific, std::setprecision(1), number); }

Finding outcome_of(const std::function<Finding()>& find, c10::Device device) {
  try {
    allow_tf32(device, false);
    release_spare_memory(device);
    return find();
  } catch (const std::exception& error) {
    return {false, split(error.what(), '\n').front()};
  }
}

}  // namespace

Finding Finding::skipped(std::string reason) {
  Finding finding(true, std::move(reason));
  finding.verdict = Verdict::skipped;
  return finding;
}

// A failed trial is for the part "fast" to report.
void Findings::take_path(bool fast) {
  path_.emplace(device, fast, [this](const std::string& warning) { warnings_.push_back(warning); });
  warnings_.clear();
}

void Findings::check(const std::string& subject, const std::function<Finding()>& find) {
  auto [verdict, figures, may_give_way] = outcome_of(find, device);
  for (const std::string& warning : std::exchange(warnings_, {})) {
    if (verdict == Verdict::ok && !may_give_way) verdict = Verdict::failed;
    figures += "\n      " + warning;
  }
  passed_ = passed_ && verdict != Verdict::failed;
  std::cout << std::array{"ok    ", "FAIL  ", "skip  "}.at(static_cast<std::size_t>(verdict)) << subject
            << (figures.empty() ? "" : ": ") << figures << '\n'
            << std::flush;
}

// Beyond fp32, ten times the format's rounding error. TF32 has fp16's digits.
double Arithmetic::tolerance() const {
  if (precision == Precision::bf16) return 10 * 0x1p-8;
  return precision == Precision::fp16 || tf32 ? 10 * 0x1p-11 : 1e-4;
}

bool has_bf16(c10::Device device) {
  return !device.is_cuda() || cuda_support().gpus.at(device.index()).is_ampere_or_later();
}

std::vector<Arithmetic> arithmetics_of(c10::Device device) {
  std::vector<Arithmetic> all = {{Precision::fp32}, {Precision::fp16}};
  if (has_bf16(device)) all.push_back({Precision::bf16});
  if (has_bf16(device) && device.is_cuda()) all.push_back({Precision::fp32, /*tf32=*/true});
  return all;
}

void Errors::add(const std::string& name, const at::Tensor& actual, const at::Tensor& expected) {
  const auto exact = [](const at::Tensor& tensor) { return tensor.detach().cpu().to(at::kDouble); };
  const double error = ((exact(actual) - exact(expected)).norm() / exact(expected).norm()).item<double>();
  within_ = within_ && error <= tolerance_;
  figures_.push_back(concat(name, " ", in_two_digits(error)));
}

Finding Errors::finding() const {
  return {within_, concat(join(figures_, ", "), "; at most ", in_two_digits(tolerance_))};
}

}  // namespace halftune
