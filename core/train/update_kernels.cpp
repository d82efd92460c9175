#include "train/update_kernels.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "nn/cpu/stretch.h"
#include "train/optimizers/optimizers.h"

namespace halftune {
namespace {

template <typename Row>
at::Tensor table_bytes(const std::vector<Row>& rows) {
  at::Tensor bytes = at::empty({static_cast<std::int64_t>(rows.size() * sizeof(Row))}, at::kByte);
  if (!rows.empty()) std::memcpy(bytes.data_ptr(), rows.data(), bytes.nbytes());
  return bytes;
}

template <typename Value>
cuda::Pointer<Value> address_in(const NamedTensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  return cuda::pointer_to<Value>(found == tensors.end() ? at::Tensor() : found->second);
}

std::int64_t matrix_height(const at::Tensor& tensor) { return tensor.dim() < 2 ? 1 : tensor.size(-2); }
std::int64_t matrix_width(const at::Tensor& tensor) { return tensor.dim() < 1 ? 1 : tensor.size(-1); }

// Of Adafactor's, which has one for each matrix of many rows.
std::int64_t row_mean_count(const at::Tensor& tensor) {
  const std::int64_t height = matrix_height(tensor);
  return height > cuda::few_rows ? tensor.numel() / (height * matrix_width(tensor)) : 0;
}

// A thread has a pack of a line at least. Lines that lie side by side fill a warp, where there are so many.
cuda::LineMeans means_along(int tensor, cuda::Pointer<float> source, cuda::Pointer<float> target,
                            std::int64_t count, unsigned length, unsigned stride) {
  const unsigned most = cuda::update_threads / std::min<unsigned>(std::bit_ceil(stride), cuda::warp_size);
  const unsigned sharing = std::clamp(std::bit_floor(length / cuda::pack_size), 1U, most);
  return {0, tensor, source, target, static_cast<unsigned>(count / length), length, stride, sharing};
}

}  // namespace

bool UpdateKernels::serve(const Optimizer& optimizer, const NamedTensors& gradients) {
  const auto is_flat = [](const auto& entry) {
    const at::Tensor& tensor = entry.second;
    return tensor.is_contiguous() && tensor.scalar_type() == at::kFloat && tensor.numel() > 0 &&
           tensor.numel() <= INT32_MAX;
  };
  return fast_update(optimizer.options().kind).runs_on(optimizer.device()) &&
         std::ranges::all_of(optimizer.tensors(), is_flat) && std::ranges::all_of(gradients, is_flat);
}

std::int64_t UpdateKernels::bytes_for(const Optimizer& optimizer) {
  constexpr std::int64_t of_tables = sizeof(cuda::UpdatedTensor) + 3 * sizeof(cuda::LineMeans) + 24;
  const bool factored = optimizer.options().kind == OptimizerKind::adafactor;
  std::int64_t bytes = scalars_bytes(0);
  for (const auto& [name, tensor] : optimizer.tensors()) {
    bytes += of_tables + 8 * divided_up(tensor.numel(), cuda::chunk_size) +
             (factored ? 4 * row_mean_count(tensor) : 0);
  }
  return bytes;
}

UpdateKernels::UpdateKernels(const Optimizer& optimizer) : optimizer_(optimizer) {
  const OptimizerOptions& options = optimizer.options();
  const NamedTensors& state = optimizer.state();
  const at::Device device = optimizer.device();
  const at::TensorOptions floats = at::dtype(at::kFloat).device(device);
  cuda::UpdateArguments& given = arguments_;
  std::vector<cuda::UpdatedTensor> tensors;
  for (const auto& [name, tensor] : optimizer.tensors()) {
    const auto own = [&](const std::string& suffix) { return address_in<float>(state, name + suffix); };
    const auto coded = [&](const std::string& suffix) {
      return cuda::CodedMoment{address_in<unsigned char>(state, name + suffix + "_codes"),
                               own(suffix + "_scales")};
    };
    tensors.push_back({.first_block = given.chunks,
                       .count = tensor.numel(),
                       .rate_factor = static_cast<float>(options.rate_factor(name)),
                       .values = cuda::pointer_to<float>(tensor),
                       .mean = own(".mean"),
                       .square = own(".square"),
                       .coded_mean = coded(".mean"),
                       .coded_square = coded(".square"),
                       .start = own(".start"),
                       .drift = own(".drift"),
                       .height = static_cast<int>(matrix_height(tensor)),
                       .width = static_cast<int>(matrix_width(tensor)),
                       .rows = own(".rows"),
                       .columns = own(".columns")});
    given.chunks += divided_up(tensor.numel(), cuda::chunk_size);
  }
  if (options.kind == OptimizerKind::adafactor) add_factors(tensors);
  if (options.kind == OptimizerKind::adamw8bit)
    given.levels = kept<float>(uploaded(at::cat({byte_levels(true), byte_levels(false)}), device));
  gradients_ = uploaded(addresses_of({}), device);
  schedule_ = uploaded(table_bytes<cuda::UpdateSchedule>({{}}), device);
  figures_ = uploaded(table_bytes<cuda::UpdateFigures>({{.gradient_factor = 1}}).view(at::kFloat), device);
  totals_ = at::empty({2}, floats.dtype(at::kDouble));

  given.tensors = kept<cuda::UpdatedTensor>(uploaded(table_bytes(tensors), device));
  given.gradients = cuda::pointer_to<cuda::Pointer<float>>(gradients_);
  given.tensor_count = static_cast<int>(tensors.size());
  given.schedule = cuda::pointer_to<cuda::UpdateSchedule>(schedule_);
  given.figures = cuda::pointer_to<cuda::UpdateFigures>(figures_);
  given.chunk_sums = kept<float>(at::empty({2, given.chunks}, floats));
  given.beta1 = options.beta1;
  given.beta2 = options.beta2;
  given.weight_decay = options.weight_decay;
  given.distance = address_in<double>(state, "distance");
  given.alignment = address_in<double>(state, "alignment");
  given.updates = address_in<double>(state, "updates");
  given.totals = cuda::pointer_to<double>(totals_);
  given.prodigy_coefficient = options.prodigy_coefficient;
}

void UpdateKernels::add_factors(std::vector<cuda::UpdatedTensor>& tensors) {
  const at::TensorOptions floats = at::dtype(at::kFloat).device(optimizer_.device());
  std::int64_t total = 0;
  for (const auto& [name, tensor] : optimizer_.tensors()) total += row_mean_count(tensor);
  cuda::Pointer<float> unused = kept<float>(at::empty({total}, floats));
  std::vector<cuda::LineMeans> of_squares, of_rows;
  for (int index = 0; const auto& [name, values] : optimizer_.tensors()) {
    cuda::UpdatedTensor& tensor = tensors[index];
    of_squares.push_back(means_along(index, {}, tensor.rows, tensor.count, tensor.width, 1));
    of_squares.push_back(means_along(index, {}, tensor.columns, tensor.count, tensor.height, tensor.width));
    if (const std::int64_t count = row_mean_count(values); count > 0) {
      tensor.row_means = unused;
      unused.address += count;
      of_rows.push_back(
          means_along(index, tensor.rows, tensor.row_means, count * tensor.height, tensor.height, 1));
    }
    ++index;
  }
  line_tables_ = {table_of(std::move(of_squares)), table_of(std::move(of_rows))};
  arguments_.direction_sizes = kept<float>(at::empty({std::ssize(tensors)}, floats));
}

UpdateKernels::LineTable UpdateKernels::table_of(std::vector<cuda::LineMeans> jobs) {
  std::int64_t blocks = 0;
  for (cuda::LineMeans& job : jobs) {
    job.first_block = blocks;
    blocks += divided_up(job.lines, cuda::update_threads / job.sharing);
  }
  return {kept<cuda::LineMeans>(uploaded(table_bytes(jobs), optimizer_.device())),
          static_cast<int>(jobs.size()), blocks};
}

at::Tensor UpdateKernels::addresses_of(const NamedTensors& tensors) const {
  std::vector<cuda::Pointer<float>> addresses;
  for (const auto& [name, values] : optimizer_.tensors()) {
    const auto found = tensors.find(name);
    const at::Tensor tensor = found == tensors.end() ? at::Tensor() : found->second;
    TORCH_CHECK(!tensor.defined() || (tensor.sizes() == values.sizes() && tensor.device() == values.device()),
                name);
    addresses.push_back(cuda::pointer_to<float>(tensor));
  }
  return table_bytes(addresses);
}

cuda::UpdateSchedule UpdateKernels::schedule_of(std::int64_t update, double learning_rate) const {
  const OptimizerOptions& options = optimizer_.options();
  const auto count = static_cast<double>(update);
  return {.learning_rate = learning_rate,
          .mean_correction = static_cast<float>(1 - std::pow(options.beta1, count)),
          .root_correction = static_cast<float>(std::sqrt(1 - std::pow(options.beta2, count))),
          .novelty = static_cast<float>(Adafactor::novelty(update))};
}

void UpdateKernels::point_at(const NamedTensors& gradients) {
  upload_into(gradients_, addresses_of(gradients));
}

void UpdateKernels::set(const cuda::UpdateSchedule& schedule) {
  upload_into(schedule_, table_bytes<cuda::UpdateSchedule>({schedule}));
}

void UpdateKernels::set_if(const at::Tensor& condition, const cuda::UpdateSchedule& schedule) {
  const at::Tensor other = uploaded(table_bytes<cuda::UpdateSchedule>({schedule}), schedule_.device());
  schedule_.copy_(at::where(condition, other, schedule_));
}

void UpdateKernels::launch(cuda::Kernel kernel, std::int64_t blocks,
                           const cuda::UpdateArguments& given) const {
  cuda::launch(kernel, optimizer_.device(), {.x = blocks, .threads = cuda::update_threads}, given);
}

void UpdateKernels::launch_optimizer() const {
  cuda::UpdateArguments given = arguments_;
  switch (optimizer_.options().kind) {
    case OptimizerKind::adamw:
    case OptimizerKind::adamw8bit:
      return launch({"adamw", "adamw"}, given.chunks, given);
    case OptimizerKind::adafactor:
      for (const LineTable& table : line_tables_) {
        given.line_means = table.rows;
        given.line_means_count = table.count;
        launch({"adafactor", "adafactor_means"}, table.blocks, given);
      }
      launch({"adafactor", "adafactor_squares"}, given.chunks, given);
      launch({"adafactor", "adafactor_sizes"}, given.tensor_count, given);
      return launch({"adafactor", "adafactor_values"}, given.chunks, given);
    case OptimizerKind::prodigy:
      launch({"prodigy", "prodigy_moments"}, given.chunks, given);
      launch({"prodigy", "prodigy_totals"}, 2, given);
      optimizer_.options().sum_over_shards(totals_);
      launch({"prodigy", "prodigy_distance"}, 1, given);
      return launch({"prodigy", "prodigy_values"}, given.chunks, given);
  }
}

}  // namespace halftune
