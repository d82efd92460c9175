#include "train/step_queue.h"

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
  }
  return at::cat(figures);
}

StepQueue::StepQueue(Task& task, const Trainables& trainables, bool replays, MakeUpdate make_update)
    : parts_(task, trainables, replays), make_update_(std::move(make_update)) {}

std::vector<PartLoss> StepQueue::queue_parts(const std::vector<PartInputs>& parts,
                                             const UpdateNumbers& numbers, Inspection* inspection) {
  auto [losses, reached] = parts_.queue(parts, numbers.loss_scale, inspection);
  reached_ = std::move(reached);
  if (!updates_.contains(reached_) && std::ranges::count(reached_, true) > 0)
    updates_[reached_] = {make_update_(parts_.sums().of(reached_))};
  if (can_update()) {
    if (!loss_.defined()) loss_ = at::empty_like(losses.front().share);
    updates_[reached_].kernels->set(numbers);
    // The check counts as a skipped update, which would undo one that presumes.
    if (!numbers.presumes) record_update();
  }
  parts_.sums().lend(reached_);
  return std::move(losses);
}

// An update cannot be made twice, so the check is of one that is skipped: it still measures the gradients.
void StepQueue::record_update() {
  if (!parts_.holds_graphs() || parts_.update(reached_) != nullptr) return;
  Update& own = updates_[reached_];
  own.figures = own.kernels->launch(loss_.fill_(NAN));
  const at::Tensor eager = own.figures.cpu();
  own.figures.zero_();
  const auto check = [&](const Replay& replay) {
    replay();
    if (!at::allclose(own.figures.cpu(), eager, 1e-6, 0, /*equal_nan=*/true))
      throw RunError("a replayed update differs from the eager one");
  };
  parts_.record_update(reached_, [&] { own.kernels->launch(loss_); }, check);
}

Readback StepQueue::queue_update(const std::vector<PartLoss>& parts) {
  loss_.copy_(total_loss(parts));
  // All that is allocated comes first.
  const at::Tensor all = at::cat({step_figures(loss_.expand({3}), parts), loss_.view({1})});
  Readback figures(all.sizes(), at::kFloat, all.device());
  const Update& own = updates_.at(reached_);
  const Replay* replay = parts_.update(reached_);
  if (replay != nullptr) (*replay)();
  const at::Tensor measured = replay != nullptr ? own.figures : own.kernels->launch(loss_);
  all.slice(0, 1, 3).copy_(measured.slice(0, 0, 2));
  all.select(0, -1).copy_(measured.select(0, 2));
  figures.request(all);
  return figures;
}

void StepQueue::release() {
  parts_.release();
  updates_.clear();
  loss_.reset();
}

}  // namespace halftune
