#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <string>

#include "base/choices.h"
#include "nn/fast_path.h"

namespace halftune {

enum class Verdict { ok, failed, skipped };

struct Finding {
  Finding(bool holds, std::string words = "")
      : verdict(holds ? Verdict::ok : Verdict::failed), figures(std::move(words)) {}
  static Finding skipped(std::string reason);

  Verdict verdict;
  std::string figures;
  bool may_give_way = false;  // since memory was short
};

// Prints a line for each check. They run on the fast path, and fail where it gives way.
class Findings {
 public:
  explicit Findings(c10::Device checked) : device(checked) { take_path(/*fast=*/true); }

  void take_path(bool fast);

  // One that throws has failed, and the next starts afresh.
  void check(const std::string& subject, const std::function<Finding()>& find);
  bool passed() const { return passed_; }

  // Other devices are slow, and get small models instead.
  bool takes_full_sizes() const { return device.is_cuda(); }

  const c10::Device device;

 private:
  bool passed_ = true;
  std::vector<std::string> warnings_;
  std::optional<FastPath> path_;
};

// A way to multiply, and how far its results may lie from the CPU's in fp32.
struct Arithmetic {
  Precision precision = Precision::fp32;
  bool tf32 = false;

  std::string name() const { return tf32 ? "tf32" : name_of(precision); }
  double tolerance() const;
};

// All that the device has.
std::vector<Arithmetic> arithmetics_of(c10::Device device);
bool has_bf16(c10::Device device);

// Gathers the relative errors of several results.
class Errors {
 public:
  explicit Errors(double tolerance) : tolerance_(tolerance) {}

  void add(const std::string& name, const at::Tensor& actual, const at::Tensor& expected);
  Finding finding() const;

 private:
  double tolerance_;
  bool within_ = true;
  std::vector<std::string> figures_;
};

}  // namespace halftune
