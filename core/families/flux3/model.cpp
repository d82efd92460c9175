#include "families/flux3/model.h"

#include <ATen/ATen.h>

// Text and image first run apart, and then together, through blocks of one kind. The text is modulated as if
// it were clean. A distilled model is also told the timestep that it is to reach.
namespace halftune::flux3 {
namespace {

using namespace flow;

class ParallelBlock {
 public:
  ParallelBlock(const Weights& weights, const TransformerConfig& config)
      : norm_(weights, config.epsilon),
        attention_(weights / "attn", config.block, config.epsilon),
        feed_forward_(weights / "ff", config.block) {}

  // Each stream has a modulation: its shift, scale and gate in one.
  Tensors operator()(const Tensors& streams, const Tensors& modulations, const Rotation& rotation,
                     const Pass& pass) const {
    std::vector<GatedModulation> each;
    for (const at::Tensor& modulation : modulations) {
      const Tensors parts = modulation_parts(modulation, 3);
      each.push_back({{parts[1], parts[0]}, parts[2]});
    }
    std::vector<Residual> sums(streams.begin(), streams.end());
    update_together(sums, each, norm_, pass, [&](const at::Tensor& input) {
      // In fp16, the sum may overflow where neither term does.
      const at::Tensor attended = attention_(input, rotation, pass).to(streams[0].scalar_type());
      return attended + feed_forward_(input, pass);
    });
    return sums_of(sums);
  }

 private:
  ModulatedNorm norm_;
  SelfProjections attention_;
  FusedSwiGlu feed_forward_;
};

// What the text and the image each have for themselves.
struct Mode {
  Mode(const Weights& weights, const TransformerConfig& config, const std::string& name,
       const std::string& list, const std::string& entry_name, std::int64_t inputs)
      : entry(weights / entry_name, inputs, config.block.width, Bias::without),
        early_modulation(weights / "early_stream_modulations" / name / "linear", config.block.width,
                         3 * config.block.width, Bias::without),
        late_modulation(weights / "single_stream_modulations" / name / "linear", config.block.width,
                        3 * config.block.width, Bias::without),
        blocks(blocks_of<ParallelBlock>(weights, list, config.depths[0], config)),
        stream(stream_dtype(weights)) {}

  at::Tensor operator()(const at::Tensor& input, const at::Tensor& time, const Rotation& rotation,
                        const Pass& pass) const {
    const Tensors modulation = {early_modulation(time, pass)};
    Tensors tokens = {entry(input, pass).to(stream)};
    for (const auto& block : blocks) tokens = block(tokens, modulation, rotation, pass);
    return tokens.front();
  }

  Linear entry, early_modulation, late_modulation;
  std::vector<Block<ParallelBlock>> blocks;
  at::ScalarType stream;
};

Mlp time_embedder(const Weights& weights, const TransformerConfig& config) {
  return {weights,
          {"linear_1", "linear_2"},
          {config.time_features, config.block.width, config.block.width},
          Activation::silu,
          Bias::without};
}

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        time_(time_embedder(weights / "timestep_embedder", config_)),
        text_(weights, config_, "txt", "txt_mode_blocks", "context_embedder",
              config_.text_width * std::ssize(config_.taps)),
        image_(weights, config_, "image", "mode_blocks.image", "x_embedders.image", parts.token_width()),
        blocks_(blocks_of<ParallelBlock>(weights, "single_transformer_blocks", config_.depths[1], config_)),
        exit_modulation_(weights / "norm_out.linear", config_.block.width, 2 * config_.block.width,
                         Bias::without),
        exit_norm_(weights / "proj_out", config_.epsilon),
        exit_(weights / "proj_out", config_.block.width, parts.token_width(), Bias::without) {
    if (config_.reads_next_timestep)
      next_time_ = time_embedder(weights / "target_timestep_embedder", config_);
  }

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const auto embedded = [&](const Mlp& embedder, const at::Tensor& steps) {
      return embedder(sinusoids(steps, config_.time_features), pass);
    };
    at::Tensor time = embedded(time_, timesteps);
    at::Tensor clean = embedded(time_, at::zeros_like(timesteps));
    if (next_time_) {
      // Training asks for the velocity at the timestep itself.
      const at::Tensor next = embedded(
          *next_time_, condition.contains(next_timestep_name) ? condition.at(next_timestep_name) : timesteps);
      time = time + next;
      clean = clean + next;
    }
    time = at::silu(time);
    clean = at::silu(clean);

    const at::Tensor& text = condition.at(text_name);
    const auto with_image = [&](Positions positions) {
      return positions.grid({noisy, 1}, {0, 0, 0, 0}, 0.5).rotation();
    };
    const Positions none(rope_axes(config_), noisy.device());
    const Positions of_text = Positions(none).line(text.size(1), {0, 0, 0, 0}, {0, 0, 0, 1});
    Tensors streams = {text_(text.flatten(2), clean, of_text.rotation(), pass)};
    streams.push_back(image_(to_tokens(noisy, 1), time, with_image(none), pass));

    const Rotation rotation = with_image(of_text);
    Tensors modulations = {text_.late_modulation(clean, pass)};
    modulations.push_back(image_.late_modulation(time, pass));
    for (const auto& block : blocks_) streams = block(streams, modulations, rotation, pass);

    const Tensors last = modulation_parts(exit_modulation_(time, pass), 2);
    return to_latents(exit_(exit_norm_(streams[1], pass, {last[0], last[1]}), pass), noisy, 1);
  }

 private:
  TransformerConfig config_;
  Mlp time_;
  std::optional<Mlp> next_time_;
  Mode text_, image_;
  std::vector<Block<ParallelBlock>> blocks_;
  Linear exit_modulation_;
  ModulatedNorm exit_norm_;
  Linear exit_;
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) {
  return std::make_shared<ModelOf<Transformer>>(std::move(parts));
}

}  // namespace halftune::flux3
