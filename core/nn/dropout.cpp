#include "nn/dropout.h"

#include "base/seeds.h"
#include "device/transfer.h"
#include "nn/noise.h"

namespace halftune {

Dropout::Dropout(double rate, const std::vector<std::uint64_t>& example_seeds, at::Device device) {
  if (rate == 0) return;
  if (device.is_meta()) {
    pools_ = at::empty({std::ssize(example_seeds), pool_size}, device);
    return;
  }
  std::vector<at::Tensor> pools;
  pools.reserve(example_seeds.size());
  for (const std::uint64_t seed : example_seeds) {
    pools.push_back(at::rand({pool_size}, seeded_generator(seed), at::kFloat).ge(rate) / (1 - rate));
  }
  pools_ = uploaded(at::stack(pools), device);
}

Dropout::Dropout(double rate, const std::vector<std::uint64_t>& example_seeds,
                 const std::vector<std::int64_t>& lengths, at::Device device)
    : Dropout(rate, example_seeds, device) {
  if (rate == 0) return;
  const at::Tensor counts = at::tensor(lengths);
  const at::Tensor examples = at::repeat_interleave(counts);
  const at::Tensor starts = (counts.cumsum(0) - counts).index_select(0, examples);
  examples_ = uploaded(examples.unsqueeze(1), device);
  places_ = uploaded((at::arange(examples.size(0)) - starts).unsqueeze(1), device);
}

at::Tensor Dropout::mask(const std::string& path, std::int64_t rows, std::int64_t rank) const {
  if (!pools_.defined()) return {};
  const auto start = static_cast<std::int64_t>(seed_of(path) % pool_size);
  if (examples_.defined()) {
    const at::Tensor draws = places_ * rank + at::arange(start, start + rank, places_.options());
    return pools_.take(examples_ * pool_size + draws % pool_size);
  }
  const at::Tensor places =
      at::arange(start, start + rows * rank / pools_.size(0), pools_.options().dtype(at::kLong));
  return pools_.index_select(1, places % pool_size).view({rows, rank});
}

}  // namespace halftune
