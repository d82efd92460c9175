#include "train/replayed_parts.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include <iomanip>

#include "device/cuda_tuning.h"
#include "device/out_of_memory.h"
#include "device/transfer.h"
#include "nn/fast_path.h"

namespace halftune {
namespace {

// Each costs a further pass for its check, and tens of MiB that no allocator sees.
constexpr std::size_t most_shapes = 48;
// If so many have come and hardly any came again, as where captions set the shape, there are more.
constexpr std::size_t first_shapes = 24;
constexpr std::int64_t room_for_a_graph = std::int64_t{256} << 20U;

// All that a graph of the part would keep.
std::string shape_of(PartInputs part) {
  std::string shape;
  for (const Batch& batch : part.batches) {
    for (const auto& [name, tensor] : batch.tensors) shape += name + " ";
    shape += concat(at::IntArrayRef(batch.lengths));
  }
  for (const at::Tensor* tensor : part.tensors()) shape += concat(tensor->sizes(), tensor->scalar_type());
  return shape;
}

// The same kernels ran on the same values, but attention's backward pass sums in any order, and half
// precision magnifies that.
void require_alike(const at::Tensor& loss, const std::pair<at::Tensor, at::Tensor>& gradients,
                   const at::Tensor& eager_loss, const std::pair<at::Tensor, at::Tensor>& eager_gradients) {
  if (const double error = relative_difference(loss, eager_loss); error > 1e-3)
    throw RunError("a replay's loss differs from the eager one by ", std::setprecision(2), error);
  const at::Tensor& norms = eager_gradients.first;
  const bool norms_agree = at::allclose(gradients.first, norms, 0.05, 1e-3 * norms.max().item<double>());
  if (!norms_agree || relative_difference(gradients.second, eager_gradients.second) > 0.05)
    throw RunError("a replay's gradients differ from the eager ones");
}

}  // namespace

void ReplayedParts::Queued::add(const PartInputs& part, const PartLoss& loss, const Reached& own) {
  // A graph's own results are lost at the next replay.
  const auto copy = [](const at::Tensor& result) {
    return result.defined() ? result.detach().clone() : result;
  };
  losses.push_back({copy(loss.share), part.examples, copy(loss.errors), part.tokens, copy(loss.pair_sums)});
  reached.resize(own.size());
  for (std::size_t index = 0; index < own.size(); ++index) reached[index] = reached[index] || own[index];
}

bool ReplayedParts::knows(const std::vector<PartInputs>& parts) const {
  return !must_recheck_ && std::ranges::all_of(parts, [&](const PartInputs& part) {
    return checked_.contains(shape_of(part));
  });
}

void ReplayedParts::drop_graphs() {
  update_ = nullptr;
  recordings_.clear();
  graphs_.reset();
}

void ReplayedParts::release() {
  drop_graphs();
  must_recheck_ = true;
  sums_.reset();
  scale_.reset();
}

void ReplayedParts::unless_graphs_fail(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    drop_graphs();
    if (shortage_in(error)) throw;
    in_use_ = false;
    FastPath::give_way("the steps' graphs", problem_of(error));
  }
}

ReplayedParts::Recording& ReplayedParts::recording_of(const PartInputs& part) {
  const auto [place, is_new] = recordings_.try_emplace(shape_of(part), Recording{part});
  Recording& own = place->second;
  if (!is_new) return own;
  for (at::Tensor* tensor : own.inputs.tensors())
    *tensor = tensor->is_cpu() ? uploaded(*tensor, trainables_.device()) : tensor->clone();
  if (!graphs_) graphs_.emplace(trainables_.device());
  // Two graphs, so that the inspector can time each pass.
  own.forward = graphs_->capture([&] { own.loss = task_.loss({}, own.inputs); });
  own.backward =
      graphs_->capture([&] { own.reached = sums_->add([&] { own.loss.share.backward(scale_); }); });
  own.loss.share = own.loss.share.detach();
  return own;
}

ReplayedParts::Queued ReplayedParts::run_eagerly(const PartInputs& part, Inspection* inspection) {
  sums_->clear();
  const PartLoss loss = task_.loss({}, part);
  mark_phase(inspection, &StepSeconds::forward);
  Queued result;
  result.add(part, loss, sums_->add([&] {
    if (loss.share.requires_grad()) loss.share.backward(scale_);
  }));
  mark_phase(inspection, &StepSeconds::backward);
  return result;
}

ReplayedParts::Queued ReplayedParts::replay(std::span<const PartInputs> parts, Inspection* inspection) {
  sums_->clear();
  Queued result;
  for (const PartInputs& part : parts) {
    Recording& own = recording_of(part);
    PartInputs given = part;
    const std::vector<at::Tensor*> sources = given.tensors();
    for (auto source = sources.begin(); const at::Tensor* target : own.inputs.tensors())
      upload_into(*target, **source++);
    mark_phase(inspection, &StepSeconds::inputs);
    std::optional<ProfiledRange> phase(std::in_place, "forward");
    own.forward();
    mark_phase(inspection, &StepSeconds::forward);
    phase.emplace("backward");
    own.backward();
    result.add(part, own.loss, own.reached);
    mark_phase(inspection, &StepSeconds::backward);
  }
  return result;
}

ReplayedParts::Queued ReplayedParts::check(const PartInputs& part, Inspection* inspection) {
  drop_graphs();
  Queued result = run_eagerly(part, inspection);
  const auto gradients = sums_->summary();
  const at::Tensor loss = result.losses.front().share.cpu();
  // A step that overflows proves nothing, and one without gradients has no backward pass to record.
  if (!(loss + gradients.first.sum()).isfinite().item<bool>() ||
      std::ranges::count(result.reached, true) == 0)
    return result;
  unless_graphs_fail([&] {
    result = replay({&part, 1}, nullptr);
    require_alike(result.losses.front().share, sums_->summary(), loss, gradients);
    checked_.insert(shape_of(part));
    must_recheck_ = false;
  });
  mark_phase(inspection, nullptr);
  return result;
}

std::optional<ReplayedParts::Queued> ReplayedParts::run(const std::vector<PartInputs>& parts,
                                                        Inspection* inspection) {
  const at::Device device = trainables_.device();
  for (const PartInputs& part : parts) {
    const std::string shape = shape_of(part);
    ++parts_met_;
    if (!in_use_ || recordings_.contains(shape)) continue;
    // The driver's own memory matters only where there is a driver.
    const bool is_full =
        device.is_cuda() && !recordings_.empty() &&
        std::cmp_less(at::accelerator::getMemoryInfo(device.index()).first, room_for_a_graph);
    const bool are_many =
        checked_.size() == (parts_met_ <= first_shapes + first_shapes / 8 ? first_shapes : most_shapes);
    if (is_full || (are_many && !checked_.contains(shape))) in_use_ = false;
    if (!in_use_ || (checked_.contains(shape) && !must_recheck_)) continue;
    if (parts.size() == 1) return check(part, inspection);
    check(part, nullptr);
    mark_phase(inspection, nullptr);
  }
  std::optional<Queued> result;
  if (in_use_ && !parts.empty() && knows(parts))
    unless_graphs_fail([&] { result = replay(parts, inspection); });
  return result;
}

std::optional<std::vector<PartLoss>> ReplayedParts::queue(const std::vector<PartInputs>& parts,
                                                          const at::Tensor& scale, Inspection* inspection) {
  if (!sums_) {
    scale_ = at::empty({}, at::dtype(at::kFloat).device(trainables_.device()));
    sums_.emplace(trainables_);
  }
  scale_.fill_(scale);
  std::optional<Queued> result = run(parts, inspection);
  if (!result || !in_use_) {
    release();
    return std::nullopt;
  }
  sums_->lend(result->reached);
  return std::move(result->losses);
}

void ReplayedParts::record_update(const std::function<void()>& work,
                                  const std::function<void(const Replay&)>& check) {
  unless_graphs_fail([&] { check(update_ = graphs_->capture(work)); });
  if (!in_use_) release();
}

}  // namespace halftune
