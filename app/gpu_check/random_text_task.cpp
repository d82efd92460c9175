#include "app/gpu_check/random_text_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <numeric>

#include "nn/noise.h"
#include "parts/generation.h"

namespace halftune {
namespace {

class RandomTextTask final : public RandomTask {
 public:
  RandomTextTask(const Setup& setup, LanguageConfig config, std::vector<std::int64_t> lengths, double dropout)
      : RandomTask(setup), config_(std::move(config)), lengths_(std::move(lengths)), dropout_(dropout) {
    plan.precision = PrecisionPlan::uniform({"model", "lm_head"}, setup.precision, "", setup.quantisation);
  }

  NamedTensors frozen_tensors() const override { return model_->tensors(); }
  NamedStores stores() const override { return model_->stores(); }

  PartLoss loss(const PartRequest& request, Channel& /*channel*/) override {
    std::vector<std::uint64_t> seeds(lengths_.size());
    std::iota(seeds.begin(), seeds.end(), request.step);
    Pass pass = request.pass(adapter, plan.memory.recomputed);
    pass.dropout = Dropout(dropout_, seeds, lengths_, plan.device);
    const at::Tensor tokens = ids(request.step);
    const at::Tensor states = model_->states(tokens, lengths_, pass);
    return {.share = model_->losses(states, tokens.roll(-1), pass).mean(), .tokens = tokens.numel()};
  }

  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    generate(*model_, {.adapter = &adapter}, {1, 2, 3},
             {.max_tokens = 8, .temperature = 1, .known_ids = config_.vocabulary},
             [](std::int64_t) { return true; });
  }

  NamedTensors outputs() const override {
    const c10::NoGradGuard no_grad;
    const Pass pass{.adapter = &adapter};
    const at::Tensor tokens = ids(1);
    // As one text: half of the tokens at once, and then a few at a time.
    KeyValueCache cache;
    std::vector<at::Tensor> rows;
    for (const std::int64_t count : {token_count() / 2, std::int64_t{1}, std::int64_t{3}, std::int64_t{1}}) {
      rows.push_back(model_->next_logits(tokens.narrow(0, cache.length, count), cache, pass));
    }
    return {{"logits", model_->logits(model_->states(tokens, lengths_, pass))},
            {"cached logits", at::stack(rows)}};
  }

 private:
  void load_models() override {
    model_.reset();
    model_.emplace(random_weights("model"), random_weights("lm_head"), config_);
  }

  void fill_adapter() override { add_modules(model_->tensors(), "_proj."); }

  std::int64_t token_count() const { return std::reduce(lengths_.begin(), lengths_.end()); }

  at::Tensor ids(std::int64_t step) const {
    return on_device(at::randint(config_.vocabulary, {token_count()}, seeded_generator(step), at::kLong));
  }

  LanguageConfig config_;
  std::vector<std::int64_t> lengths_;
  double dropout_;
  std::optional<Decoder> model_;
};

}  // namespace

LanguageConfig llama2_7b_config() {
  return {.vocabulary = 32000,
          .width = 4096,
          .hidden_width = 11008,
          .heads = 32,
          .key_heads = 32,
          .head_width = 128,
          .windows = std::vector<std::int64_t>(32)};
}

LanguageConfig llama3_8b_config() {
  LanguageConfig config = llama2_7b_config();
  config.vocabulary = 128256;
  config.hidden_width = 14336;
  config.key_heads = 8;
  return config;
}

LanguageConfig small_language_config() {
  return {.vocabulary = 1000,
          .width = 128,
          .hidden_width = 192,
          .heads = 4,
          .key_heads = 2,
          .head_width = 64,
          .windows = {0, 48, 0},
          .projection_bias = true,
          .head_norms = true};
}

TaskSpec text_task(std::string name, const LanguageConfig& model, const std::vector<std::int64_t>& lengths,
                   double dropout) {
  return {std::move(name), [=](const Setup& setup) {
            return std::make_unique<RandomTextTask>(setup, model, lengths, dropout);
          }};
}

}  // namespace halftune
