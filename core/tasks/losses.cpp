#include "tasks/losses.h"

#include <ATen/ATen.h>

#include <cmath>
#include <numeric>

#include "device/transfer.h"
#include "nn/fast_path.h"
#include "nn/noise.h"
#include "nn/ops/attention.h"
#include "parts/rope.h"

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
  noise = uploaded(noise, latents.device());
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

bool pads_texts(at::Device device) { return FastPath::replays_on(device) && takes_text_starts(device); }

Batch next_token_batch(const LanguageConfig& config, TextProblems problems,
                       const std::optional<TextShape>& padded, double dropout, at::Device device) {
  auto& [ids, lengths, places, seeds] = problems;
  TokenIds targets;
  targets.reserve(places.size());
  for (const std::int64_t place : places) targets.push_back(ids[place + 1]);
  Batch batch{.lengths = lengths};
  if (padded) {
    const std::int64_t tokens = std::ssize(ids);
    // The texts again, since a run of one token can overflow fp16 where no text does.
    for (std::int64_t pad = 0; tokens + pad < padded->tokens; ++pad) ids.push_back(ids[pad]);
    lengths.push_back(padded->tokens - tokens);
    lengths.resize(padded->texts + 1);
    seeds.resize(lengths.size());
    places.resize(padded->targets);
    targets.resize(padded->targets, -1);
    // A lone text cannot see what follows it anyway.
    batch.lengths = {padded->texts == 1 ? padded->tokens : padded->longest};
    if (padded->texts > 1) batch.tensors["starts"] = text_starts(lengths);
  }
  batch.tensors.insert({{"ids", at::tensor(ids)},
                        {"angles", rope_angles(config, lengths)},
                        {"places", at::tensor(places)},
                        {"targets", at::tensor(targets)}});
  batch.dropout = Dropout(dropout, seeds, lengths, device);
  return batch;
}

void add_host_rows(Batch& batch, const LanguageModel& model) {
  if (at::Tensor rows = model.host_rows(batch.tensors.at("ids")); rows.defined())
    batch.tensors["rows"] = std::move(rows);
}

BatchLoss next_token_loss(const LanguageModel& model, const Batch& batch, const Pass& pass) {
  PackedTexts texts{batch.tensors.at("ids"), batch.lengths, batch.tensors.at("angles")};
  if (batch.tensors.contains("starts")) texts.starts = batch.tensors.at("starts");
  if (batch.tensors.contains("rows")) texts.rows = batch.tensors.at("rows");
  const at::Tensor states = model.states(texts, pass);
  return {
      model.losses(states.index_select(0, batch.tensors.at("places")), batch.tensors.at("targets"), pass)};
}

Batch as_pairs(Batch batch, std::vector<std::int64_t> targets, std::vector<float> reference,
               std::int64_t texts) {
  std::vector<float> counted(targets.size() / 2, 1);
  counted.resize(texts / 2);
  targets.resize(texts);
  reference.resize(texts);
  std::vector<std::int64_t> bounds = {0};
  std::partial_sum(targets.begin(), targets.end(), std::back_inserter(bounds));
  batch.tensors["pairs.counted"] = at::tensor(counted);
  batch.tensors["pairs.bounds"] = at::tensor(bounds);
  batch.tensors["pairs.reference"] = at::tensor(reference);
  return batch;
}

// A running sum serves texts of any lengths in one shape. In fp64, its differences lose nothing.
at::Tensor reply_scores(const LanguageModel& model, const Batch& pairs, const Pass& pass) {
  const at::Tensor losses = next_token_loss(model, pairs, pass).weighted;
  const at::Tensor running = at::constant_pad_nd(losses, {1, 0}).cumsum(0, at::kDouble);
  return -running.index_select(0, pairs.tensors.at("pairs.bounds")).diff().to(at::kFloat);
}

BatchLoss preference_loss(const LanguageModel& model, const Batch& pairs, const Pass& pass, double beta) {
  const at::Tensor& counted = pairs.tensors.at("pairs.counted");
  const at::Tensor rewards =
      (beta * (reply_scores(model, pairs, pass) - pairs.tensors.at("pairs.reference"))).view({-1, 2});
  const at::Tensor margins = rewards.select(1, 0) - rewards.select(1, 1);
  const at::Tensor tally = at::stack({counted, margins.gt(0).to(at::kFloat)}, 1);
  return {.weighted = at::softplus(-margins) * counted,
          .pair_sums = at::cat({tally, rewards.detach()}, 1).sum(0)};
}

}  // namespace halftune
