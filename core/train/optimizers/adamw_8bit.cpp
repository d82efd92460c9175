#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "nn/cpu/byte_codes.h"
#include "nn/cuda/update.h"
#include "nn/ops/rowwise.h"
#include "train/optimizers/optimizers.h"

namespace halftune {
namespace {

constexpr std::int64_t block_length = cuda::coded_length;
constexpr std::int64_t smallest_quantised = 4096;
constexpr std::int64_t blocks_in_a_bundle = 8192;

std::int64_t block_count(const at::Tensor& tensor) {
  return (tensor.numel() + block_length - 1) / block_length;
}

// Each parameter's rows of a bundle's tensor, under its name and the suffix.
NamedTensors rows_by_parameter(const NamedTensors& parameters, const at::Tensor& all,
                               const std::string& suffix) {
  NamedTensors rows;
  std::int64_t first = 0;
  for (const auto& [name, parameter] : parameters) {
    rows[name + suffix] = all.narrow(0, first, block_count(parameter));
    first += block_count(parameter);
  }
  return rows;
}

const ByteCodes& cpu_codes(bool with_sign) {
  const auto of = [](const at::Tensor& levels) {
    return ByteCodes({levels.const_data_ptr<float>(), static_cast<std::size_t>(levels.numel())});
  };
  static const std::array both = {of(byte_levels(false)), of(byte_levels(true))};
  return both.at(with_sign ? 1 : 0);
}

// Calls use(index, values) for each block, on any thread.
template <typename Use>
void for_each_coded_block(const at::Tensor& blocks, const Use& use) {
  for_stretches_of_rows(blocks, [&, first = blocks.data_ptr<float>()](Stretch some) {
    for (std::int64_t block = some.first; block < some.first + some.count; ++block)
      use(block, std::span(first + block * block_length, block_length));
  });
}

}  // namespace

at::Tensor AdamW8Bit::Moment::decoded() const {
  if (!codes.is_cpu()) return levels.take(codes.to(at::kLong)) * scales;
  at::Tensor values = at::empty_like(codes, at::kFloat);
  for_each_coded_block(values,
                       [&coder = cpu_codes(has_sign), bytes = codes.const_data_ptr<std::uint8_t>(),
                        factors = scales.const_data_ptr<float>()](std::int64_t block, std::span<float> own) {
                         coder.decode(bytes + block * block_length, factors[block], own);
                       });
  return values;
}

void AdamW8Bit::Moment::encode(const at::Tensor& values) const {
  if (codes.is_cpu()) {
    return for_each_coded_block(
        values, [&coder = cpu_codes(has_sign), bytes = codes.data_ptr<std::uint8_t>(),
                 factors = scales.data_ptr<float>()](std::int64_t block, std::span<float> own) {
          factors[block] = coder.encode(own, bytes + block * block_length);
        });
  }
  scales.copy_(values.abs().amax(1, /*keepdim=*/true));
  const at::Tensor borders = (levels.slice(0, 0, -1) + levels.slice(0, 1)) / 2;
  codes.copy_(at::bucketize((values / scales).nan_to_num(), borders, /*out_int32=*/true));
}

// Each decade up to 1 is cut evenly, twice as finely as the one below it.
at::Tensor byte_levels(bool with_sign) {
  std::vector<float> levels = {0, 1};
  for (int decade = 0, count = with_sign ? 1 : 2; decade < 7; ++decade, count *= 2) {
    for (int index = 0; index < count; ++index) {
      const double level = std::pow(10, decade - 6) * (0.1 + 0.9 * (index + 0.5) / count);
      levels.push_back(static_cast<float>(level));
      if (with_sign) levels.push_back(static_cast<float>(-level));
    }
  }
  std::ranges::sort(levels);
  return at::tensor(levels);
}

AdamW8Bit::AdamW8Bit(const Trainables& trainables, const OptimizerOptions& options)
    : Optimizer(trainables, options) {
  NamedTensors members;
  std::int64_t blocks = 0;
  for (const auto& [name, parameter] : parameters) {
    if (parameter.numel() < smallest_quantised) {
      small_[name] = parameter;
      memory.merge(adamw_moments(name, parameter));
      continue;
    }
    members[name] = parameter;
    blocks += block_count(parameter);
    if (blocks >= blocks_in_a_bundle) add_bundle(std::exchange(members, {}), std::exchange(blocks, 0));
  }
  if (!members.empty()) add_bundle(members, blocks);
}

void AdamW8Bit::add_bundle(const NamedTensors& members, std::int64_t blocks) {
  const at::TensorOptions floats = members.begin()->second.options();
  const auto moment = [&](const std::string& suffix, bool with_sign) {
    Moment made{suffix, byte_levels(with_sign).to(floats),
                at::zeros({blocks, block_length}, floats.dtype(at::kByte)), at::zeros({blocks, 1}, floats),
                with_sign};
    memory.merge(rows_by_parameter(members, made.codes, suffix + "_codes"));
    memory.merge(rows_by_parameter(members, made.scales, suffix + "_scales"));
    return made;
  };
  const std::array moments = {moment(".mean", true), moment(".square", false)};
  bundles_.push_back({members, moments});
}

// Both moments in fp32, the indices of one in 64 bits, and its levels before they are scaled.
std::int64_t AdamW8Bit::plain_scratch_bytes() const {
  constexpr std::int64_t bytes_per_value = 24;
  std::int64_t most = 0;
  for (const Bundle& bundle : bundles_) most = std::max(most, bundle.moments.front().codes.numel());
  return most * bytes_per_value;
}

void AdamW8Bit::apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) {
  adamw_update(small_, memory, settings, update, learning_rate, persist);
  for (const Bundle& bundle : bundles_) {
    std::vector<at::Tensor> widened;
    NamedTensors moments;
    for (const Moment& moment : bundle.moments) {
      persist([&] { widened.push_back(moment.decoded()); });
      const NamedTensors rows = rows_by_parameter(bundle.parameters, widened.back(), moment.suffix);
      for (const auto& [name, parameter] : bundle.parameters) {
        moments[name + moment.suffix] =
            rows.at(name + moment.suffix).flatten().narrow(0, 0, parameter.numel()).view_as(parameter);
      }
    }
    adamw_update(bundle.parameters, moments, settings, update, learning_rate, persist);
    for (auto values = widened.begin(); const Moment& moment : bundle.moments) {
      persist([&] { moment.encode(*values); });
      ++values;
    }
  }
}

}  // namespace halftune
