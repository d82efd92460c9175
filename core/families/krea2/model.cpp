#include "families/krea2/model.h"

#include <ATen/ATen.h>

// The text's twelve states are fused into one, and then run with the image as one stream. Every norm scales
// by 1 + its weight.
namespace halftune::krea2 {
namespace {

using namespace flow;

RmsNorm norm_of(const Weights& weights, std::int64_t width, double epsilon) {
  return {weights, width, epsilon, NormScale::one_plus_weight};
}

// A block. The text's have no positions and no modulation.
struct Layers {
  Layers(const Weights& weights, const BlockSizes& sizes, double epsilon)
      : first_norm(norm_of(weights / "norm1", sizes.width, epsilon)),
        second_norm(norm_of(weights / "norm2", sizes.width, epsilon)),
        projections(weights / "attn", sizes, epsilon, {}, NormScale::one_plus_weight),
        gate(weights / "attn.to_gate", sizes.width, sizes.width, Bias::without),
        feed_forward(weights / "ff", {"gate", "up", "down"}, sizes) {}

  at::Tensor attend(const at::Tensor& input, const Rotation& rotation, const Pass& pass) const {
    const at::Tensor attended = attention_of(projections.heads(input, rotation, pass));
    return projections.output(attended * gate(input, pass).sigmoid(), pass);
  }

  // The modulation's order is scale, shift, gate.
  at::Tensor operator()(const at::Tensor& tokens, const Pass& pass, const Rotation& rotation = {},
                        const Tensors& modulation = Tensors(6)) const {
    Residual stream(tokens);
    stream.add(attend(first_norm(stream, pass, {modulation[0], modulation[1]}), rotation, pass),
               modulation[2]);
    stream.add(feed_forward(second_norm(stream, pass, {modulation[3], modulation[4]}), pass), modulation[5]);
    return stream.sum();
  }

  RmsNorm first_norm, second_norm;
  SelfProjections projections;
  Linear gate;
  SwiGlu feed_forward;
};

class MainBlock {
 public:
  MainBlock(const Weights& weights, const TransformerConfig& config)
      : layers_(weights, config.block, config.epsilon),
        table_(Parameter::plain(weights, "scale_shift_table", {6, config.block.width})) {}

  at::Tensor operator()(const at::Tensor& tokens, const at::Tensor& shared, const Rotation& rotation,
                        const Pass& pass) const {
    return layers_(tokens, pass, rotation, modulation_parts(shared + table_.in(pass).flatten(), 6));
  }

 private:
  Layers layers_;
  Parameter table_;
};

class TextFusion {
 public:
  TextFusion(const Weights& weights, const TransformerConfig& config)
      : across_taps_(blocks_of<Layers>(weights, "layerwise_blocks", config.text_depths[0], config.text_block,
                                       config.epsilon)),
        projector_(weights / "projector", std::ssize(config.taps), 1, Bias::without),
        across_tokens_(blocks_of<Layers>(weights, "refiner_blocks", config.text_depths[1], config.text_block,
                                         config.epsilon)) {}

  at::Tensor operator()(const at::Tensor& states, const Pass& pass) const {
    at::Tensor tokens = states.flatten(0, 1);
    for (const auto& block : across_taps_) tokens = block(tokens, pass);
    tokens = projector_(tokens.transpose(1, 2).contiguous(), pass)
                 .view({states.size(0), states.size(1), -1})
                 .to(states.scalar_type());
    for (const auto& block : across_tokens_) tokens = block(tokens, pass);
    return tokens;
  }

 private:
  std::vector<Block<Layers>> across_taps_;
  Linear projector_;
  std::vector<Block<Layers>> across_tokens_;
};

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        width_(config_.block.width),
        stream_(stream_dtype(weights)),
        time_(weights / "time_embed", {"linear_1", "linear_2"}, {config_.time_features, width_, width_},
              Activation::tanh_gelu, Bias::with),
        modulation_(weights / "time_mod_proj", width_, 6 * width_),
        // Quantising these blocks ruins the model.
        fusion_((weights / "text_fusion").unquantised(), config_),
        text_norm_(norm_of(weights / "txt_in.norm", config_.text_width, config_.epsilon)),
        text_in_(weights / "txt_in", {"linear_1", "linear_2"}, {config_.text_width, width_, width_},
                 Activation::tanh_gelu, Bias::with),
        image_in_(weights / "img_in", parts.token_width(), width_),
        blocks_(blocks_of<MainBlock>(weights, "transformer_blocks", config_.depths[0], config_)),
        exit_table_(Parameter::plain(weights / "final_layer", "scale_shift_table", {2, width_})),
        exit_norm_(norm_of(weights / "final_layer.norm", width_, config_.epsilon)),
        exit_(weights / "final_layer.linear", width_, parts.token_width()) {}

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const at::Tensor time = time_(sinusoids(timesteps, config_.time_features), pass).to(at::kFloat);
    const at::Tensor modulation = modulation_(activated(time, Activation::tanh_gelu), pass).to(at::kFloat);
    const at::Tensor text =
        text_in_(text_norm_(fusion_(condition.at(text_name).to(stream_), pass), pass), pass).to(stream_);
    const Rotation rotation = Positions(rope_axes(config_), noisy.device())
                                  .line(text.size(1), {0, 0, 0}, {0, 0, 0})
                                  .grid({noisy, 2}, {0, 0, 0})
                                  .rotation();
    at::Tensor tokens = image_in_(to_tokens(noisy, 2), pass).to(stream_);
    tokens = at::cat({text, tokens}, 1);
    for (const auto& block : blocks_) tokens = block(tokens, modulation, rotation, pass);

    const Tensors last = (time.unsqueeze(1) + exit_table_.in(pass)).chunk(2, 1);
    return to_latents(exit_(exit_norm_(tokens.slice(1, text.size(1)), pass, {last[0], last[1]}), pass), noisy,
                      2);
  }

 private:
  TransformerConfig config_;
  std::int64_t width_;
  at::ScalarType stream_;
  Mlp time_;
  Linear modulation_;
  TextFusion fusion_;
  RmsNorm text_norm_;
  Mlp text_in_;
  Linear image_in_;
  std::vector<Block<MainBlock>> blocks_;
  Parameter exit_table_;
  RmsNorm exit_norm_;
  Linear exit_;
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) {
  return std::make_shared<ModelOf<Transformer>>(std::move(parts));
}

}  // namespace halftune::krea2
