#pragma once

#include <vector>

#include "device/transfer.h"
#include "nn/cuda/update.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "train/optimizer.h"

namespace halftune {

// Each optimizer's kernels are tried by themselves, together with those of DeviceUpdate.
const FastPart& fast_update(OptimizerKind kind);

// An optimizer's update in a few launches, whatever the number of tensors. It holds only tables of the
// optimizer's addresses, and sums.
class UpdateKernels {
 public:
  // Whether they run on its device, and can follow its tensors and those gradients.
  static bool serve(const Optimizer& optimizer, const NamedTensors& gradients = {});
  // No less than they take of the device's memory.
  static std::int64_t bytes_for(const Optimizer& optimizer);

  explicit UpdateKernels(const Optimizer& optimizer);

  // On the host, in the table's order. The address of a tensor that is not among them is null.
  at::Tensor addresses_of(const NamedTensors& tensors) const;
  cuda::UpdateSchedule schedule_of(std::int64_t update, double learning_rate) const;

  // These upload, in stream order. Unless a kernel changes the figures, gradients are taken as they are.
  void point_at(const NamedTensors& gradients);
  void set(const cuda::UpdateSchedule& schedule);
  // The condition is one boolean on the device.
  void set_if(const at::Tensor& condition, const cuda::UpdateSchedule& schedule);

  void launch_optimizer() const;
  void launch(cuda::Kernel kernel, std::int64_t blocks, const cuda::UpdateArguments& given) const;

  const cuda::UpdateArguments& arguments() const { return arguments_; }
  const at::Tensor& figures() const { return figures_; }

 private:
  struct LineTable {
    cuda::Pointer<cuda::LineMeans> rows{};
    int count = 0;
    std::int64_t blocks = 0;
  };

  template <typename Value>
  cuda::Pointer<Value> kept(const at::Tensor& tensor) {
    return cuda::pointer_to<Value>(held_.emplace_back(tensor));
  }
  void add_factors(std::vector<cuda::UpdatedTensor>& tensors);
  LineTable table_of(std::vector<cuda::LineMeans> jobs);

  const Optimizer& optimizer_;
  std::vector<at::Tensor> held_;
  at::Tensor gradients_, schedule_, figures_, totals_;
  cuda::UpdateArguments arguments_{};
  std::array<LineTable, 2> line_tables_;  // of the gradients' squares, and then of the rows
};

}  // namespace halftune
