#include "families/qwen_image/model.h"

#include <ATen/ATen.h>

// Text and image share every weight. The text attends causally and is modulated as if it were clean, while
// the image sees everything.
namespace halftune::qwen_image {
namespace {

using namespace flow;

class CausalBlock {
 public:
  CausalBlock(const Weights& weights, const TransformerConfig& config)
      : norm_(weights, config.epsilon),
        attention_(weights / "attn", config.block, config.epsilon),
        feed_forward_(weights / "img_mlp", {"gate_layer", "proj", "out"}, config.block) {}

  // The streams are the text and the image. Each modulation is a scale and a gate, twice.
  Tensors operator()(const Tensors& streams, const Tensors& for_text, const Tensors& for_image,
                     const Rotation& rotation, const Pass& pass) const {
    const std::int64_t length = streams[0].size(1);
    const auto attend = [&](const at::Tensor& input) {
      const Heads all = attention_.heads(input, rotation, pass);
      const Tensors queries = all.query.split_with_sizes({length, input.size(1) - length}, 1);
      const at::Tensor text = attention_of(
          {queries[0], all.key.narrow(1, 0, length), all.value.narrow(1, 0, length)}, /*causal=*/true);
      const at::Tensor image = attention_of({queries[1], all.key, all.value});
      return attention_.output(at::cat({text, image}, 1), pass);
    };
    std::vector<Residual> sums(streams.begin(), streams.end());
    const auto add = [&](std::size_t first, const auto& layer) {
      std::vector<GatedModulation> each;
      for (const Tensors* own : {&for_text, &for_image})
        each.push_back({{own->at(first)}, own->at(first + 1)});
      update_together(sums, each, norm_, pass, layer);
    };
    add(0, attend);
    add(2, [&](const at::Tensor& input) { return feed_forward_(input, pass); });
    return sums_of(sums);
  }

 private:
  ModulatedNorm norm_;
  SelfProjections attention_;
  SwiGlu feed_forward_;
};

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        width_(config_.block.width),
        stream_(stream_dtype(weights)),
        time_(weights / "time_text_embed.timestep_embedder", {"linear_1", "linear_2"},
              {config_.time_features, width_, width_}, Activation::silu, Bias::without),
        modulation_(weights / "modulation.1", width_, 4 * width_, Bias::without),
        text_norm_(weights / "txt_in.text_norm", config_.text_width, config_.epsilon,
                   NormScale::one_plus_weight),
        text_in_(weights / "txt_in", {"in_layer", "out_layer"}, {config_.text_width, width_, width_},
                 Activation::tanh_gelu, Bias::without),
        image_in_(weights / "img_in", parts.token_width(), width_, Bias::without),
        blocks_(blocks_of<CausalBlock>(weights, "transformer_blocks", config_.depths[0], config_)),
        exit_modulation_(weights / "norm_out.linear", width_, width_, Bias::without),
        exit_norm_(weights / "proj_out", config_.epsilon),
        exit_(weights / "proj_out", width_, parts.token_width(), Bias::without) {}

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const auto time_of = [&](const at::Tensor& steps) {
      return at::silu(time_(sinusoids(steps, config_.time_features), pass));
    };
    const auto modulation_of = [&](const at::Tensor& time) {
      Tensors parts = modulation_parts(modulation_(time, pass), 4);
      for (const std::size_t gate : {1, 3}) parts[gate] = parts[gate].tanh();
      return parts;
    };
    const at::Tensor time = time_of(timesteps);
    const Tensors for_text = modulation_of(time_of(at::zeros_like(timesteps)));
    const Tensors for_image = modulation_of(time);

    const at::Tensor& text = condition.at(text_name);
    const Grid grid(noisy, 1);
    const auto centred = [](std::int64_t count) { return -std::ceil(static_cast<double>(count) / 2); };
    const Rotation rotation =
        Positions(rope_axes(config_), noisy.device())
            .line(text.size(1), {0, 0, 0}, {1, 1, 1})
            .grid(grid, {static_cast<double>(text.size(1)), centred(grid.rows), centred(grid.columns)})
            .rotation();
    Tensors streams = {text_in_(text_norm_(text.flatten(2), pass), pass).to(stream_)};
    streams.push_back(image_in_(to_tokens(noisy, 1), pass).to(stream_));
    for (const auto& block : blocks_) streams = block(streams, for_text, for_image, rotation, pass);

    const at::Tensor scale = modulation_parts(exit_modulation_(time, pass), 1).front();
    return to_latents(exit_(exit_norm_(streams[1], pass, {scale}), pass), noisy, 1);
  }

 private:
  TransformerConfig config_;
  std::int64_t width_;
  at::ScalarType stream_;
  Mlp time_;
  Linear modulation_;
  RmsNorm text_norm_;
  Mlp text_in_;
  Linear image_in_;
  std::vector<Block<CausalBlock>> blocks_;
  Linear exit_modulation_;
  ModulatedNorm exit_norm_;
  Linear exit_;
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) {
  return std::make_shared<ModelOf<Transformer>>(std::move(parts));
}

}  // namespace halftune::qwen_image
