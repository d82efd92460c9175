#include "families/z_image/model.h"

#include <ATen/ATen.h>

// Image and text are each refined, and then run as one stream. Both are padded with learned tokens, which are
// attended to. Time runs from noise to image, so the model's answer has the other sign.
namespace halftune::z_image {
namespace {

using namespace flow;

// In a condition: [batch, tokens, 1], 1 for the text's own tokens and 0 for its pads.
constexpr const char* kept_name = "kept";
constexpr std::int64_t token_multiple = 32;

class SandwichBlock {
 public:
  SandwichBlock(const Weights& weights, const TransformerConfig& config, bool reads_time)
      : attention_(weights / "attention", config.block, 1e-5),
        feed_forward_(weights / "feed_forward", {"w1", "w3", "w2"}, config.block) {
    for (const char* name : {"attention_norm1", "attention_norm2", "ffn_norm1", "ffn_norm2"})
      norms_.emplace_back(weights / name, config.block.width, config.epsilon);
    if (reads_time)
      modulation_.emplace(weights / "adaLN_modulation.0", config.time_width, 4 * config.block.width);
  }

  at::Tensor operator()(const at::Tensor& tokens, const at::Tensor& time, const Rotation& rotation,
                        const Pass& pass) const {
    const Tensors modulation = modulation_ ? modulation_parts((*modulation_)(time, pass), 4) : Tensors(4);
    Residual stream(tokens);
    const auto add = [&](std::size_t first, const auto& layer) {
      const at::Tensor update = layer(norms_[first](stream, pass, {modulation[first]}));
      norms_[first + 1].add_to(stream, update, modulation_ ? modulation[first + 1].tanh() : at::Tensor(),
                               pass);
    };
    add(0, [&](const at::Tensor& input) { return attention_(input, rotation, pass); });
    add(2, [&](const at::Tensor& input) { return feed_forward_(input, pass); });
    return stream.sum();
  }

 private:
  SelfProjections attention_;
  SwiGlu feed_forward_;
  std::vector<RmsNorm> norms_;  // before and after each of the two
  std::optional<Linear> modulation_;
};

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        width_(config_.block.width),
        stream_(stream_dtype(weights)),
        time_(weights / "t_embedder.mlp", {"0", "2"}, {config_.time_features, 1024, config_.time_width},
              Activation::silu, Bias::with),
        text_norm_(weights / "cap_embedder.0", config_.text_width, config_.epsilon),
        text_in_(weights / "cap_embedder.1", config_.text_width, width_),
        image_in_(weights / "all_x_embedder.2-1", parts.token_width(), width_),
        text_pad_(Parameter::plain(weights, "cap_pad_token", {1, width_})),
        image_pad_(Parameter::plain(weights, "x_pad_token", {1, width_})),
        image_refiners_(blocks_of<SandwichBlock>(weights, "noise_refiner", config_.depths[0], config_, true)),
        text_refiners_(
            blocks_of<SandwichBlock>(weights, "context_refiner", config_.depths[1], config_, false)),
        blocks_(blocks_of<SandwichBlock>(weights, "layers", config_.depths[2], config_, true)),
        exit_modulation_(weights / "all_final_layer.2-1.adaLN_modulation.1", config_.time_width, width_),
        exit_norm_(weights / "all_final_layer.2-1.linear", 1e-6),
        exit_(weights / "all_final_layer.2-1.linear", width_, parts.token_width()) {}

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const at::Tensor& states = condition.at(text_name);
    const std::int64_t length = states.size(1);
    const Grid grid(noisy, 2);
    const std::int64_t pads = rounded_up(grid.tokens(), token_multiple) - grid.tokens();
    const at::Tensor time = time_(sinusoids(1000 - timesteps, config_.time_features), pass);

    Positions positions(rope_axes(config_), noisy.device());
    positions.grid(grid, {static_cast<double>(length + 1), 0, 0}).line(pads, {0, 0, 0}, {0, 0, 0});
    Rotation rotation = positions.rotation();
    at::Tensor tokens = image_in_(to_tokens(noisy, 2, PatchOrder::channels_last), pass).to(stream_);
    tokens = at::cat({tokens, image_pad_.in(pass).to(stream_).expand({noisy.size(0), pads, width_})}, 1);
    for (const auto& block : image_refiners_) tokens = block(tokens, time, rotation, pass);

    rotation = Positions(rope_axes(config_), noisy.device()).line(length, {1, 0, 0}, {1, 0, 0}).rotation();
    const at::Tensor kept = condition.at(kept_name).to(stream_);
    at::Tensor text = text_in_(text_norm_(states.flatten(2), pass), pass).to(stream_) * kept +
                      text_pad_.in(pass).to(stream_) * (1 - kept);
    for (const auto& block : text_refiners_) text = block(text, time, rotation, pass);

    rotation = positions.line(length, {1, 0, 0}, {1, 0, 0}).rotation();
    tokens = at::cat({tokens, text}, 1);
    for (const auto& block : blocks_) tokens = block(tokens, time, rotation, pass);

    const at::Tensor scale = modulation_parts(exit_modulation_(at::silu(time), pass), 1).front();
    tokens = exit_(exit_norm_(tokens.narrow(1, 0, grid.tokens()), pass, {scale}), pass);
    return -to_latents(tokens, noisy, 2, PatchOrder::channels_last);
  }

 private:
  TransformerConfig config_;
  std::int64_t width_;
  at::ScalarType stream_;
  Mlp time_;
  RmsNorm text_norm_;
  Linear text_in_, image_in_;
  Parameter text_pad_, image_pad_;
  std::vector<Block<SandwichBlock>> image_refiners_, text_refiners_, blocks_;
  Linear exit_modulation_;
  ModulatedNorm exit_norm_;
  Linear exit_;
};

class Model final : public ModelOf<Transformer> {
 public:
  using ModelOf::ModelOf;

  EncodeEach encoder_of_each_text(const WeightSource& weights) const override {
    return [encode = FlowModel::encoder_of_each_text(weights)](const std::vector<TokenIds>& texts,
                                                               const Pass& pass) {
      std::vector<Condition> conditions = encode(texts, pass);
      for (std::size_t index = 0; Condition & condition : conditions) {
        const at::Tensor& states = condition.at(text_name);
        condition[kept_name] = states.new_zeros({1, states.size(1), 1});
        condition[kept_name].narrow(1, 0, std::ssize(texts[index++])).fill_(1);
      }
      return conditions;
    };
  }
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) { return std::make_shared<Model>(std::move(parts)); }

}  // namespace halftune::z_image
