#include "nn/storage/quantised.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <numeric>

#include "device/parallel.h"
#include "nn/cpu/nf4.h"

namespace halftune {
namespace {

constexpr float least_peak = 1e-35F;  // stands in for that of a group of zeros

// Values that share a scale.
struct ScaleGroups {
  std::int64_t count;
  std::int64_t values;
  std::int64_t code_bytes;
};

ScaleGroups scale_groups(Quantisation kind, at::IntArrayRef shape) {
  const std::int64_t values = c10::multiply_integers(shape);
  if (is_eight_bit(kind)) return {shape[0], values / shape[0], values / shape[0]};
  return {(values + nf4_block - 1) / nf4_block, nf4_block, nf4_block / 2};
}

// A CPU wants the temporaries to stay in its cache, and a GPU wants few launches.
std::int64_t groups_at_once(const ScaleGroups& groups, at::Device device) {
  const std::int64_t values = std::int64_t{1} << (device.is_cpu() ? 16 : 23);
  return std::clamp<std::int64_t>(values / groups.values, 1, groups.count);
}

// Calls work(first, count) until every group has had its turn.
template <typename Work>
void for_all_groups(const ScaleGroups& groups, std::int64_t step, at::Device device, const Work& work) {
  const std::int64_t turns = (groups.count + step - 1) / step;
  const auto take_turn = [&](std::int64_t turn) {
    work(turn * step, std::min(step, groups.count - turn * step));
  };
  if (device.is_cpu()) {
    in_parallel(turns, take_turn);
  } else {
    for (std::int64_t turn = 0; turn < turns; ++turn) take_turn(turn);
  }
}

struct QuantisedStore final : WeightStore {
  QuantisedStore(Quantisation own_kind, at::IntArrayRef own_shape, at::ScalarType own_dtype, Dequantiser own)
      : kind(own_kind), shape(own_shape.vec()), dtype(own_dtype), dequantiser(std::move(own)) {}

  at::Tensor values() const override {
    return dequantiser(kind, {codes->values(), scales->values()}, shape, dtype);
  }
  Store rows(std::int64_t first, std::int64_t count) const override {
    const auto groups = [&](std::int64_t height) {
      return is_eight_bit(kind) ? height : height * shape[1] / nf4_block;
    };
    auto part = c10::make_intrusive<QuantisedStore>(*this);
    part->shape[0] = count;
    part->codes = codes->rows(groups(first), groups(count));
    part->scales = scales->rows(groups(first), groups(count));
    return part;
  }
  std::int64_t stored_bytes() const override { return codes->stored_bytes() + scales->stored_bytes(); }
  at::Device device() const override { return codes->device(); }
  Quantisation quantisation() const override { return kind; }
  bool offloaded() const override { return codes->offloaded(); }

  std::int64_t unpacking_bytes(at::Device user) const override {
    const ScaleGroups groups = scale_groups(kind, shape);
    const std::int64_t at_once = groups_at_once(groups, user) * groups.values;
    const auto result = c10::multiply_integers(shape) * static_cast<std::int64_t>(at::elementSize(dtype));
    // A CPU widens both sides of the product, on each thread. A GPU holds a lookup's indices and levels.
    if (user.is_cpu()) return result + 8 * at_once * at::get_num_threads();
    return result + (kind == Quantisation::nf4 ? 6 * at_once : 0);
  }

  Quantisation kind;
  std::vector<std::int64_t> shape;
  at::ScalarType dtype;
  Dequantiser dequantiser;
  Store codes, scales;
};

QuantisedValues room_for_codes(Quantisation kind, const ScaleGroups& groups, at::Device device) {
  const at::ScalarType dtype = kind == Quantisation::nf4    ? at::kByte
                               : kind == Quantisation::int8 ? at::kChar
                                                            : at::kFloat8_e4m3fn;
  return {at::empty({groups.count, groups.code_bytes}, at::device(device).dtype(dtype)),
          at::empty({groups.count, 1}, at::device(device).dtype(at::kFloat))};
}

}  // namespace

QuantisedValues quantised(Quantisation kind, const at::Tensor& weight) {
  if (weight.is_meta()) return room_for_codes(kind, scale_groups(kind, weight.sizes()), at::kMeta);
  const at::Tensor flat = weight.cpu().reshape(-1);
  return quantised(kind, weight.sizes(),
                   [&](std::int64_t first, std::int64_t count) { return flat.narrow(0, first, count); });
}

QuantisedValues quantised(Quantisation kind, at::IntArrayRef shape, const ReadValues& read) {
  const ScaleGroups groups = scale_groups(kind, shape);
  const std::int64_t total = c10::multiply_integers(shape);
  QuantisedValues result = room_for_codes(kind, groups, at::kCPU);
  // Each turn takes whole rows.
  const std::int64_t least = std::lcm(total / shape[0], groups.values) / groups.values;
  const std::int64_t step = (groups_at_once(groups, at::kCPU) + least - 1) / least * least;
  for_all_groups(groups, step, at::kCPU, [&](std::int64_t first, std::int64_t count) {
    const at::Tensor wide = at::empty({count, groups.values}, at::kFloat);
    const std::int64_t given = std::min(wide.numel(), total - first * groups.values);
    if (given < wide.numel()) wide.zero_();
    wide.view(-1).narrow(0, 0, given).copy_(read(first * groups.values, given));
    // A value that is not finite spoils its scale, and so is still there for a rescue to find.
    const at::Tensor peaks = wide.abs().amax(1, /*keepdim=*/true);
    const at::Tensor codes = result.codes.narrow(0, first, count);
    if (is_eight_bit(kind)) {
      const float limit = kind == Quantisation::int8 ? 127 : 448;
      wide.mul_(peaks.clamp_min(least_peak).reciprocal_().mul_(limit));
      codes.copy_(kind == Quantisation::int8 ? wide.round_() : wide);
      peaks.div_(limit);
    } else {
      const auto* values = wide.mul_(peaks.clamp_min(least_peak).reciprocal_()).const_data_ptr<float>();
      auto* bytes = codes.mutable_data_ptr<std::uint8_t>();
      for (std::int64_t block = 0; block < count; ++block)
        encode_nf4_block(values + block * groups.values, bytes + block * groups.code_bytes);
    }
    result.scales.narrow(0, first, count).copy_(peaks);
  });
  return result;
}

Dequantiser::Dequantiser(at::Device device) {
  const at::Tensor levels = at::tensor(at::ArrayRef(nf4_levels));
  nf4_pairs_ = at::cartesian_prod({levels, levels}).view(at::kLong).view(-1).to(device);
}

at::Tensor Dequantiser::operator()(Quantisation kind, const QuantisedValues& values, at::IntArrayRef shape,
                                   at::ScalarType dtype) const {
  if (values.codes.is_meta()) return at::empty(shape, values.codes.options().dtype(dtype));
  const ScaleGroups groups = scale_groups(kind, shape);
  const at::Tensor weight = at::empty({groups.count, groups.values}, values.codes.options().dtype(dtype));
  for_all_groups(
      groups, groups_at_once(groups, weight.device()), weight.device(),
      [&](std::int64_t first, std::int64_t count) {
        at::Tensor levels = values.codes.narrow(0, first, count);
        if (kind == Quantisation::nf4) {
          levels =
              nf4_pairs_.index_select(0, levels.view(-1).to(at::kInt)).view(at::kFloat).view({count, -1});
        }
        if (kind == Quantisation::fp8) levels = levels.to(at::kFloat);
        at::Tensor part = weight.narrow(0, first, count);
        at::mul_out(part, levels, values.scales.narrow(0, first, count));
      });
  return weight.view(-1).narrow(0, 0, c10::multiply_integers(shape)).view(shape);
}

Store quantised_store(Quantisation kind, const QuantisedValues& values, at::IntArrayRef shape,
                      at::ScalarType dtype, Dequantiser dequantiser,
                      const std::function<Store(const at::Tensor&)>& keep) {
  auto store = c10::make_intrusive<QuantisedStore>(kind, shape, dtype, std::move(dequantiser));
  store->codes = keep(values.codes);
  store->scales = keep(values.scales);
  return store;
}

}  // namespace halftune
