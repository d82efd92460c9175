#include "tasks/text/preference_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <numbers>

#include "base/hash.h"

namespace halftune {
namespace {

constexpr const char* scoring_activity = "scoring the pairs with the reference";

std::vector<TextBatch> first_epoch_and_held_out(const TextExamples& examples) {
  std::vector<TextBatch> batches;
  for (std::int64_t step = 1; step <= examples.batches().steps_per_epoch(); ++step)
    std::ranges::move(examples.step(step), std::back_inserter(batches));
  std::ranges::move(examples.held_out_rows(), std::back_inserter(batches));
  return batches;
}

}  // namespace

PreferenceTask::PreferenceTask(const TextJob& text_job, RunPlan plan, Adapter adapter, ExportRecipe recipe)
    : TextTask(text_job, std::move(plan), std::move(adapter), std::move(recipe)),
      scores_(first_epoch_and_held_out(text_job.examples)) {
  if (!text_job.keeps_reference()) return;
  for (const auto& [name, tensor] : this->adapter().tensors())
    reference_[name] = tensor.detach().to(at::kCPU, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
}

void PreferenceTask::restore_reference(const TensorTable& values) {
  reference_.clear();
  for (const auto& [name, stored] : values) reference_[name] = view_of(stored).clone();
  evict(values);
  scores_.forget();
}

// Another precision gives other scores.
void PreferenceTask::load(LoadedWeights& loaded) {
  scores_.forget();
  TextTask::load(loaded);
}

Batch PreferenceTask::pairs_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                               std::vector<float> reference_scores) const {
  std::vector<std::int64_t> targets;
  targets.reserve(texts.examples.size());
  for (const TextExample* text : texts.examples) targets.push_back(trained_count(*text));
  return as_pairs(next_token_batch(job().model.stored.config, texts.problems(), padded, dropout),
                  std::move(targets), std::move(reference_scores),
                  padded ? padded->texts : std::ssize(texts.examples));
}

Batch PreferenceTask::batch_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                               Channel& channel) {
  score({&texts, 1}, [](std::int64_t, std::int64_t) {}, channel);
  return pairs_of(texts, padded, dropout, scores_.of(texts));
}

BatchLoss PreferenceTask::batch_loss(const Batch& batch, const Pass& pass) const {
  return preference_loss(model(), batch, pass, job().settings.train.dpo_beta);
}

double PreferenceTask::untrained_loss(const std::vector<TextBatch>& /*batches*/, const Tell& /*tell*/,
                                      Channel& /*channel*/) {
  return std::numbers::ln2;
}

std::string PreferenceTask::reference_fingerprint() const {
  const StoredLanguageModel& stored = job().model.stored;
  Hasher hasher;
  hasher.add(remembered_fingerprint(stored.tensors)).add(job().model.files.config("config.json").dump());
  hasher.add(concat(plan().device.type(), " ", plan().threads, " ", name_of(plan().precision.matmul)));
  for (const auto& [module, rule] : plan().precision.rules)
    hasher.add(
        concat(module, " ", name_of(rule.storage), " ", name_of(rule.quantisation), " ", rule.rescued));
  if (reference_.empty()) return hasher.hex();
  for (const auto& [path, module] : adapter().modules()) hasher.add(concat(module.scale()));
  return hasher.add(fingerprint(stored_view_of(reference_))).hex();
}

void PreferenceTask::score(std::span<const TextBatch> batches, const Tell& tell, Channel& channel) {
  if (scores_.has(batches)) return;
  const c10::NoGradGuard no_grad;
  NamedTensors values = reference_;
  for (auto& [name, tensor] : values) tensor = tensor.to(plan().device);
  const std::optional<Adapter> frozen =
      values.empty() ? std::nullopt : std::optional(adapter().with_values(values));
  const auto scores_of = [&](const TextBatch& texts) {
    // As it will be met: only a step's batch has seeds, and only that is padded.
    const Batch pairs =
        pairs_of(texts, texts.dropout_seeds.empty() ? std::nullopt : padded_shape(texts), 0, {});
    const at::Tensor scores =
        reply_scores(model(), uploaded(pairs, plan().device), {.adapter = frozen ? &*frozen : nullptr}).cpu();
    verify_files();
    return scores.slice(0, 0, std::ssize(texts.examples));
  };
  if (!scores_.is_open()) scores_.open(reference_fingerprint(), scores_of);
  scores_.complete(batches, scores_of, tell, channel);
}

// A process begins with its own parts, and may then find the others' in the cache.
void PreferenceTask::prepare_steps(const StepsAhead& steps, Channel& channel) {
  // So many steps hold a whole epoch, wherever they begin.
  const std::int64_t last = std::min(steps.last, steps.first + 2 * job().batches().steps_per_epoch());
  std::vector<TextBatch> own;
  std::vector<TextBatch> others;
  for (std::int64_t step = steps.first; step <= last; ++step) {
    for (std::int64_t part = 0; TextBatch & batch : job().examples.step(step))
      (part++ % steps.group.size() == steps.group.rank() ? own : others).push_back(std::move(batch));
  }
  if (last < steps.last) std::ranges::move(others, std::back_inserter(own));
  const Tell tell = telling(scoring_activity, channel);
  const auto in_the_group = [&](std::int64_t done, std::int64_t total) {
    steps.group.throw_if_ended();
    tell(done, total);
  };
  score(own, in_the_group, channel);
}

std::optional<Validation> PreferenceTask::validate(const NamedTensors& values, Channel& channel) {
  const std::vector<TextBatch> rows = job().examples.held_out_rows();
  score(rows, telling(scoring_activity, channel), channel);
  const Adapter trained = adapter().with_values(values);
  const MeanLoss mean = mean_loss(rows, &trained, telling("measuring the loss", channel), channel);
  return Validation{.loss = mean.loss, .preference = preference_of(mean.pair_sums)};
}

}  // namespace halftune
