#include "train/queued_update.h"

#include <ATen/ATen.h>

namespace halftune {

at::Tensor total_loss(const std::vector<PartLoss>& parts) {
  at::Tensor loss = parts.front().share;
  for (const PartLoss& part : std::span(parts).subspan(1)) loss = loss + part.share;
  return loss;
}

at::Tensor step_figures(const at::Tensor& first_three, const std::vector<PartLoss>& parts) {
  std::vector<at::Tensor> figures = {first_three};
  for (const PartLoss& part : parts) {
    if (part.errors.defined()) figures.push_back(part.errors);
    if (part.pair_sums.defined()) figures.push_back(part.pair_sums);
  }
  return at::cat(figures);
}

at::Tensor QueuedUpdate::loss_scale(const UpdateChoice& numbers) const {
  if (numbers.after_a_skip) return kernels_->loss_scale(numbers);
  return at::scalar_tensor(numbers.usual.loss_scale, at::kFloat);
}

bool QueuedUpdate::prepare(const UpdateChoice& numbers, ReplayedParts* graphs) {
  if (trainables_.device().is_cpu()) return false;
  const NamedTensors gradients = gradients_by_name(trainables_.tensors());
  if (!kernels_) kernels_ = DeviceUpdate::make(gradients, optimizer_, average_, clip_norm_);
  if (!kernels_ || gradients.empty() || !kernels_->point_at(gradients)) return false;
  if (!loss_.defined()) loss_ = at::empty({}, gradients.begin()->second.options());
  kernels_->set(numbers);
  // The check counts as a hopeless update, which would undo one that is queued ahead.
  if (graphs != nullptr && graphs->lacks_update() && !numbers.after_a_skip) record_beside(*graphs);
  return true;
}

// An update cannot be made twice, so the check is of one that is skipped: it still measures the gradients.
void QueuedUpdate::record_beside(ReplayedParts& graphs) {
  kernels_->launch(loss_.fill_(NAN));
  const at::Tensor eager = kernels_->figures().cpu();
  kernels_->figures().zero_();
  const auto check = [&](const Replay& replay) {
    replay();
    if (!at::allclose(kernels_->figures().cpu(), eager, 1e-6, 0, /*equal_nan=*/true))
      throw RunError("a replayed update differs from the eager one");
  };
  graphs.record_update([&] { kernels_->launch(loss_); }, check);
}

Readback QueuedUpdate::queue(const std::vector<PartLoss>& parts, const ReplayedParts* graphs) {
  loss_.copy_(total_loss(parts));
  // All that is allocated comes first.
  const at::Tensor all = at::cat({step_figures(loss_.expand({3}), parts), loss_.view({1})});
  Readback figures(all.sizes(), at::kFloat, all.device());
  if (graphs != nullptr && graphs->update()) {
    graphs->update()();
  } else {
    kernels_->launch(loss_);
  }
  all.slice(0, 1, 3).copy_(kernels_->figures().slice(0, 0, 2));
  all.select(0, -1).copy_(kernels_->figures().select(0, 2));
  figures.request(all);
  return figures;
}

}  // namespace halftune
