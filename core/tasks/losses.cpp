#include "tasks/losses.h"

#include <ATen/ATen.h>

#include <cmath>

#include "nn/noise.h"

namespace halftune {
namespace {

double huber_threshold(const NoiseProcess& process, const TrainSettings& train, double timestep) {
  switch (train.huber_schedule) {
    case HuberSchedule::snr:
      return train.huber_c + (1 - train.huber_c) / std::pow(1 + process.sigma(timestep), 2);
    case HuberSchedule::exponential:
      return std::pow(train.huber_c, timestep / TimestepRange().end);
    case HuberSchedule::constant:
      break;
  }
  return train.huber_c;
}

}  // namespace

NamedTensors denoising_problem(const NoiseProcess& process, const TrainSettings& train,
                               const at::Tensor& latents, double timestep, std::uint64_t noise_seed,
                               std::uint64_t offset_seed) {
  at::Tensor noise = normal_noise(latents.sizes(), noise_seed);
  if (train.noise_offset > 0)
    noise += train.noise_offset * normal_noise({1, latents.size(1), 1, 1}, offset_seed);
  const auto number = [](double value) { return at::full({1}, value, at::kFloat); };
  return {{noisy_name, process.noisy(latents, noise, timestep)},
          {"problem.target", process.target(latents, noise, timestep)},
          {mask_name, at::ones_like(latents.narrow(1, 0, 1))},
          {timestep_name, number(timestep)},
          {"problem.threshold", number(huber_threshold(process, train, timestep))},
          {"problem.weight", number(process.loss_weight(timestep, train.min_snr_gamma))}};
}

BatchLoss denoising_loss(const at::Tensor& prediction, const NamedTensors& problems, LossKind kind) {
  at::Tensor each = (prediction - problems.at("problem.target")).square();
  if (kind != LossKind::mse) {
    const at::Tensor threshold = problems.at("problem.threshold").view({-1, 1, 1, 1});
    each = 2 * ((each + threshold.square()).sqrt() - threshold);
    if (kind == LossKind::huber) each = each * threshold;
  }
  const at::Tensor& mask = problems.at(mask_name);
  const at::Tensor masked = (each * mask).mean({1, 2, 3});
  return {masked * problems.at("problem.weight"), masked.detach() / mask.mean({1, 2, 3}).clamp_min(1e-12)};
}

bool trains_text_encoder(const NamedTensors& trainables) {
  return std::ranges::any_of(trainables,
                             [](const auto& entry) { return entry.first.starts_with("text_encoder"); });
}

Denoiser::Denoiser(const ImageModel& model, const WeightSource& weights, const NamedTensors& trainables,
                   bool encodes_text)
    : encode_text(encodes_text ? model.encoder_of_ids(weights) : nullptr),
      predict(model.denoiser(weights, trainables)),
      trains_text(trains_text_encoder(trainables)) {}

at::Tensor Denoiser::prediction(const Batch& batch, const Pass& pass) const {
  Condition condition = batch.tensors;
  if (encode_text)
    condition.merge(encode_text(batch.tensors, trains_text ? pass : Pass{.watch = pass.watch}));
  return predict(condition.at(noisy_name), condition.at(timestep_name), condition, pass);
}

Condition text_shapes(const ImageModel& model, const WeightSource& on_meta, const TokenIds& text,
                      at::Device target) {
  Condition result;
  trace(target, TraceMode::inference, [&] {
    const Condition condition = model.text_encoder(on_meta)({text}, {});
    const Untraced outside;
    for (const auto& [name, tensor] : condition) result[name] = at::empty(tensor.sizes(), tensor.options());
  });
  return result;
}

Batch next_token_batch(const TokenIds& ids, std::vector<std::int64_t> lengths,
                       const std::vector<std::int64_t>& places) {
  Batch batch{.tensors = {{"ids", at::tensor(ids)}, {"places", at::tensor(places)}},
              .lengths = std::move(lengths)};
  batch.tensors["targets"] = batch.tensors["ids"].index_select(0, batch.tensors["places"] + 1);
  return batch;
}

BatchLoss next_token_loss(const LanguageModel& model, const Batch& batch, const Pass& pass) {
  const at::Tensor states = model.states(batch.tensors.at("ids"), batch.lengths, pass);
  return {
      model.losses(states.index_select(0, batch.tensors.at("places")), batch.tensors.at("targets"), pass)};
}

}  // namespace halftune
