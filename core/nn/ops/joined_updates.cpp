#include "nn/ops/joined_updates.h"

#include <ATen/ATen.h>

#include "base/strings.h"
#include "nn/cpu/stretch.h"
#include "nn/cuda/half_copies.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/trace.h"

namespace halftune {
namespace {

// Beyond it, the zeros beside the diagonal cost more than a launch does.
constexpr std::int64_t highest_joined_rank = 128;

const FastPart fast_copies("the copies of LoRAs", [](TrialInputs& trial) {
  std::vector<at::Tensor> inputs = {trial.normal({5, 72}, trial.half).requires_grad_()};
  std::vector<LowRankUpdate> updates;
  for (const auto& [first, rows, rank] : {std::tuple(0, 37, 3), {48, 24, 16}, {0, 72, 9}}) {
    updates.push_back({trial.normal({rank, 72}, at::kFloat, 0.2).requires_grad_(),
                       trial.normal({rows, rank}, at::kFloat).requires_grad_(), 0.75,
                       trial.normal({5, rank}, at::kFloat).sign(), first});
    inputs.insert(inputs.end(), {updates.back().down, updates.back().up});
  }
  const at::Tensor weight = trial.normal({72, 72}, trial.half, 0.1);
  const auto known = std::make_shared<HalfCopies::Recipes>();
  std::vector<at::Tensor> outputs;
  for (int turn = 0; turn < 2; ++turn) {
    HalfCopies copies(known);
    outputs.push_back(linear_product(inputs[0], weight, {}, updates, &copies));
  }
  return trial.with_gradients(outputs, inputs);
});

std::vector<HalfCopies::Matrices> half_copies_of(const std::vector<const HalfCopies::Recipe*>& recipes) {
  std::vector<HalfCopies::Matrices> made;
  std::vector<cuda::PaddedCopy> copies;
  std::vector<at::Tensor> dense;
  // To the target's rows from `first` to `end`.
  const auto add = [&](const at::Tensor& source, const at::Tensor& target, std::int64_t first,
                       std::int64_t end, std::int64_t first_column) {
    cuda::Array place = cuda::array_of(target);
    place.bytes.address += first * target.size(1) * target.element_size();
    copies.push_back({cuda::array_of(dense.emplace_back(source.contiguous())), place,
                      static_cast<int>(source.size(0)), static_cast<int>(source.numel() / source.size(0)),
                      static_cast<int>(end - first), static_cast<int>(target.size(1)),
                      static_cast<int>(first_column)});
  };
  for (const HalfCopies::Recipe* recipe : recipes) {
    const auto& [layout, sources, dtype] = *recipe;
    const at::Tensor& any = sources.front().down;
    const auto& [down, up] =
        made.emplace_back(any.new_empty({layout.rank(), any.numel() / any.size(0)}, dtype),
                          any.new_empty({layout.rows(), layout.rank()}, dtype));
    for (std::size_t index = 0; index < sources.size(); ++index) {
      const JoinedUpdate::Part& part = layout.parts[index];
      const bool is_last = index + 1 == sources.size();
      add(sources[index].down, down, part.first_rank,
          part.first_rank + rounded_up(part.rank, cuda::pack_size), 0);
      add(sources[index].up, up, part.first_row, is_last ? layout.rows() : layout.parts[index + 1].first_row,
          part.first_rank);
    }
  }
  for (std::size_t next = 0; next < copies.size();) {
    cuda::HalfCopiesArguments arguments{};
    std::int64_t count = 0;
    std::int64_t largest = 0;
    for (; count < cuda::HalfCopiesArguments::capacity && next < copies.size(); ++count) {
      const cuda::PaddedCopy& copy = arguments.copies[count] = copies[next++];
      largest = std::max(largest, std::int64_t{copy.target_rows} * copy.target_columns / cuda::pack_size);
    }
    constexpr std::int64_t enough_blocks = 2048;
    const std::int64_t blocks = std::min(cuda::Grid::over(largest).x, enough_blocks / count);
    cuda::launch({"half_copies", "half_copies"}, dense.front().device(), {blocks, count}, arguments);
  }
  return made;
}

// Their shapes and numbers, without tensors.
std::vector<JoinedUpdate> joined_layouts(const std::vector<LowRankUpdate>& updates, const at::Tensor& input) {
  const bool copies = input.element_size() == 2 && input.size(-1) % cuda::pack_size == 0 &&
                      fast_copies.runs_on(input.device());
  std::vector<JoinedUpdate> all;
  for (std::size_t index = 0; index < updates.size(); ++index) {
    const LowRankUpdate& update = updates[index];
    const std::int64_t rank = update.down.size(0);
    const bool trains = update.down.requires_grad() || update.up.requires_grad();
    const bool is_copy = copies && update.down.scalar_type() != input.scalar_type();
    auto own = std::ranges::find_if(all, [&](const JoinedUpdate& other) {
      return is_copy && other.is_copy && other.trains == trains && other.scale == update.scale &&
             updates[other.parts.front().index].mask.defined() == update.mask.defined() &&
             other.first + other.rows() <= update.first && other.rank() + rank <= highest_joined_rank;
    });
    if (own == all.end())
      own = all.insert(own, {{.scale = update.scale, .first = update.first}, {}, trains, is_copy});
    own->parts.push_back(
        {index, update.first - own->first, update.up.size(0), own->parts.empty() ? 0 : own->rank(), rank});
  }
  return all;
}

at::Tensor joined_mask(const JoinedUpdate& joined, const std::vector<LowRankUpdate>& updates) {
  std::vector<at::Tensor> masks;
  for (const JoinedUpdate::Part& part : joined.parts) {
    const at::Tensor& mask = updates[part.index].mask;
    if (!mask.defined()) return {};
    const std::int64_t missing = rounded_up(part.rank, cuda::pack_size) - part.rank;
    masks.push_back(missing == 0 ? mask : at::constant_pad_nd(mask, {0, missing}));
  }
  return masks.size() == 1 ? masks.front() : at::cat(masks, 1);
}

std::intptr_t identity_of(const at::Tensor& tensor) {
  return reinterpret_cast<std::intptr_t>(tensor.unsafeGetTensorImpl());
}

}  // namespace

std::int64_t JoinedUpdate::rank() const {
  return rounded_up(parts.back().first_rank + parts.back().rank, is_copy ? cuda::pack_size : 1);
}

HalfCopies::HalfCopies(std::shared_ptr<Recipes> known) : known_(std::move(known)) {
  std::vector<const Recipe*> recipes;
  for (const auto& [key, recipe] : *known_) recipes.push_back(&recipe);
  for (auto entry = known_->begin(); Matrices & matrices : half_copies_of(recipes))
    made_[entry++->first] = std::move(matrices);
}

const HalfCopies::Matrices& HalfCopies::of(Recipe recipe) {
  // A known recipe holds its tensors, so no other can come to have their addresses.
  Key key = {static_cast<std::intptr_t>(recipe.dtype)};
  for (const LowRankUpdate& source : recipe.sources)
    key.insert(key.end(), {identity_of(source.down), identity_of(source.up), source.first});
  if (const auto found = made_.find(key); found != made_.end()) return found->second;
  Recipe& known = (*known_)[key];
  known = std::move(recipe);
  Matrices matrices = half_copies_of({&known}).front();
  return made_[key] = std::move(matrices);
}

const at::Tensor& HalfCopies::derived_from(const at::Tensor& source,
                                           const std::function<at::Tensor()>& make) {
  const at::NoGradGuard no_grad;
  auto& entry = derived_[identity_of(source)];
  if (!entry.second.defined()) entry = {source, make()};
  return entry.second;
}

std::vector<JoinedUpdate> joined_updates(const std::vector<LowRankUpdate>& updates, const at::Tensor& input,
                                         HalfCopies* copies) {
  std::vector<JoinedUpdate> all = joined_layouts(updates, input);
  for (JoinedUpdate& joined : all) {
    const LowRankUpdate& first = updates[joined.parts.front().index];
    if (!joined.is_copy) {
      joined.down = first.down.detach().flatten(1);
      joined.up = first.up.detach().flatten(1);
      joined.mask = first.mask;
    } else if (input.is_meta()) {
      trace_weight(concat("copy.", identity_of(first.down)),
                   joined.rank() * (input.size(-1) + joined.rows()) * input.element_size());
    } else {
      HalfCopies::Recipe recipe{joined, {}, input.scalar_type()};
      for (const JoinedUpdate::Part& part : joined.parts)
        recipe.sources.emplace_back(updates[part.index]).mask.reset();
      std::tie(joined.down, joined.up) =
          copies != nullptr ? copies->of(recipe) : half_copies_of({&recipe}).front();
      joined.mask = joined_mask(joined, updates);
    }
  }
  return all;
}

}  // namespace halftune
