#include "nn/storage/quantised.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <numeric>

#include "device/parallel.h"
#include "device/transfer.h"
#include "nn/cpu/nf4.h"
#include "nn/cpu/stretch.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/noise.h"

namespace halftune {
namespace {

const FastPart fast_decoding("decoding quantised weights", [](TrialInputs& trial) {
  const Dequantiser dequantiser(trial.device);
  std::vector<at::Tensor> weights;
  for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
    for (const auto& [width, dtype] : {std::pair(520, trial.half), {27, at::kFloat}}) {
      const auto [codes, scales] = quantised(kind, normal_noise({17, width}, 1).pow(3));
      weights.push_back(dequantiser(kind, {uploaded(codes, trial.device), uploaded(scales, trial.device)},
                                    {17, width}, dtype));
    }
  }
  return weights;
});

// Both CUDA libraries for eight-bit products want the sides of a weight in multiples of this.
constexpr std::int64_t eight_bit_side = 16;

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

QuantisedValues room_for_codes(Quantisation kind, const ScaleGroups& groups, at::Device device) {
  return {at::empty({groups.count, groups.code_bytes}, at::device(device).dtype(code_dtype(kind))),
          at::empty({groups.count, 1}, at::device(device).dtype(at::kFloat))};
}

// Brings each row's peak to the limit, in place, and gives the scales that undo it. A value that is not
// finite spoils its scale, and so is still there for a rescue to find.
at::Tensor normalise_rows(const at::Tensor& matrix, float limit) {
  const at::Tensor peaks = matrix.abs().amax(1, /*keepdim=*/true);
  matrix.mul_(peaks.clamp_min(cuda::least_peak).reciprocal_().mul_(limit));
  return peaks.div_(limit);
}

}  // namespace

at::ScalarType code_dtype(Quantisation kind) {
  if (kind == Quantisation::nf4) return at::kByte;
  return kind == Quantisation::int8 ? at::kChar : at::kFloat8_e4m3fn;
}

QuantisedValues quantised_rows(Quantisation kind, const at::Tensor& matrix) {
  const bool integers = kind == Quantisation::int8;
  const at::Tensor scales = normalise_rows(matrix, integers ? cuda::int8_limit : cuda::fp8_limit);
  return {(integers ? matrix.round_() : matrix).to(code_dtype(kind)), scales};
}

cuda::Codes for_kernels(Quantisation kind, const QuantisedValues& values) {
  cuda::Codes codes{cuda::pointer_to<unsigned char>(values.codes), cuda::pointer_to<float>(values.scales),
                    kind == Quantisation::nf4    ? cuda::Coding::nf4
                    : kind == Quantisation::int8 ? cuda::Coding::int8
                                                 : cuda::Coding::fp8};
  std::ranges::copy(nf4_levels, codes.nf4_levels);
  return codes;
}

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
    const at::Tensor codes = result.codes.narrow(0, first, count);
    const at::Tensor scales = result.scales.narrow(0, first, count);
    if (is_eight_bit(kind)) {
      const QuantisedValues rows = quantised_rows(kind, wide);
      codes.copy_(rows.codes);
      scales.copy_(rows.scales);
      return;
    }
    scales.copy_(normalise_rows(wide, 1));
    const auto* values = wide.const_data_ptr<float>();
    auto* bytes = codes.mutable_data_ptr<std::uint8_t>();
    for (std::int64_t block = 0; block < count; ++block)
      encode_nf4_block(values + block * groups.values, bytes + block * groups.code_bytes);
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
  const auto decode_plainly = [&](std::int64_t first, std::int64_t count) {
    at::Tensor levels = values.codes.narrow(0, first, count);
    if (kind == Quantisation::nf4)
      levels = nf4_pairs_.index_select(0, levels.view(-1).to(at::kInt)).view(at::kFloat).view({count, -1});
    if (kind == Quantisation::fp8) levels = levels.to(at::kFloat);
    at::Tensor part = weight.narrow(0, first, count);
    at::mul_out(part, levels, values.scales.narrow(0, first, count));
  };
  if (fast_decoding.runs_on(weight.device())) {
    const std::int64_t packs = groups.count * divided_up(groups.values, cuda::pack_size);
    cuda::launch({"decoding", "decode_weight"}, weight.device(),
                 cuda::Grid::over(divided_up(packs, cuda::code_packs_at_once)),
                 cuda::DecodingArguments{for_kernels(kind, values), cuda::array_of(weight),
                                         static_cast<int>(groups.values), packs});
  } else {
    for_all_groups(groups, groups_at_once(groups, weight.device()), weight.device(), decode_plainly);
  }
  return weight.view(-1).narrow(0, 0, c10::multiply_integers(shape)).view(shape);
}

QuantisedStore::QuantisedStore(Quantisation own_kind, const QuantisedValues& own, at::IntArrayRef own_shape,
                               at::ScalarType own_dtype, Matmul matmul, Dequantiser own_dequantiser,
                               const std::function<Store(const at::Tensor&)>& keep)
    : kind(own_kind),
      shape(own_shape.vec()),
      dtype(own_dtype),
      eight_bit_products(matmul == Matmul::eight_bit && is_eight_bit(kind) && own.codes.size(1) == shape[1] &&
                         shape[0] % eight_bit_side == 0 && shape[1] % eight_bit_side == 0),
      dequantiser(std::move(own_dequantiser)),
      codes(keep(own.codes)),
      scales(keep(own.scales)) {}

Store QuantisedStore::rows(std::int64_t first, std::int64_t count) const {
  const auto groups = [&](std::int64_t height) {
    return is_eight_bit(kind) ? height : height * shape[1] / nf4_block;
  };
  auto part = c10::make_intrusive<QuantisedStore>(*this);
  part->shape[0] = count;
  part->eight_bit_products = eight_bit_products && first % eight_bit_side == 0 && count % eight_bit_side == 0;
  part->codes = codes->rows(groups(first), groups(count));
  part->scales = scales->rows(groups(first), groups(count));
  return part;
}

std::int64_t QuantisedStore::unpacking_bytes(at::Device user) const {
  const ScaleGroups groups = scale_groups(kind, shape);
  const std::int64_t at_once = groups_at_once(groups, user) * groups.values;
  const auto result = c10::multiply_integers(shape) * static_cast<std::int64_t>(at::elementSize(dtype));
  // A CPU widens both sides of the product, on each thread. A GPU's plain path holds the levels, and any
  // indices of a lookup.
  if (user.is_cpu()) return result + 8 * at_once * at::get_num_threads();
  if (kind == Quantisation::int8 || fast_decoding.runs_on(device())) return result;
  return result + (kind == Quantisation::nf4 ? 6 : 4) * at_once;
}

}  // namespace halftune
