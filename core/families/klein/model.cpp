#include "families/klein/model.h"

#include <ATen/ATen.h>

#include "nn/ops/gating.h"
#include "nn/ops/split.h"

// Text and image first run side by side with weights of their own, and then as one stream. All blocks of a
// kind share one modulation, in the order shift, scale, gate.
namespace halftune::klein {
namespace {

using namespace flow;

// The text's or the image's half of a double block.
struct Side {
  Side(const Weights& weights, const TransformerConfig& config, const AttentionNames& names,
       const char* feed_forward_name)
      : norm(weights, config.epsilon),
        attention(weights / "attn", config.block, config.epsilon, names),
        feed_forward(weights / feed_forward_name, config.block) {}

  Projections begin(Residual& stream, const Tensors& modulation, const Pass& pass) const {
    return attention.projections(norm(stream, pass, {modulation[1], modulation[0]}), pass);
  }

  at::Tensor finish(Residual stream, const at::Tensor& attended, const Tensors& modulation,
                    const Pass& pass) const {
    stream.add(attention.output(attended, pass), modulation[2]);
    stream.add(feed_forward(norm(stream, pass, {modulation[4], modulation[3]}), pass), modulation[5]);
    return stream.sum();
  }

  ModulatedNorm norm;
  SelfProjections attention;
  FusedSwiGlu feed_forward;
};

class DoubleBlock {
 public:
  DoubleBlock(const Weights& weights, const TransformerConfig& config)
      : head_width_(config.block.head_width),
        text_(weights, config,
              {"add_q_proj", "add_k_proj", "add_v_proj", "to_add_out", "norm_added_q", "norm_added_k"},
              "ff_context"),
        image_(weights, config, {}, "ff") {}

  // The streams are the text and the image.
  Tensors operator()(const Tensors& streams, const Tensors& text_modulation, const Tensors& image_modulation,
                     const Rotation& rotation, const Pass& pass) const {
    Residual text(streams[0]);
    Residual image(streams[1]);
    Projections of_text = text_.begin(text, text_modulation, pass);
    Projections of_image = image_.begin(image, image_modulation, pass);
    const Tensors attended =
        attention_of(heads_of(std::move(of_text), std::move(of_image), head_width_, rotation))
            .split_with_sizes({streams[0].size(1), streams[1].size(1)}, 1);
    Tensors sums = {text_.finish(std::move(text), attended[0], text_modulation, pass)};
    sums.push_back(image_.finish(std::move(image), attended[1], image_modulation, pass));
    return sums;
  }

 private:
  std::int64_t head_width_;
  Side text_, image_;
};

// Attention and the feed-forward network share one product on the way in, and one on the way out.
class SingleBlock {
 public:
  SingleBlock(const Weights& weights, const TransformerConfig& config)
      : sizes_(config.block),
        norm_(weights, config.epsilon),
        in_(weights / "attn.to_qkv_mlp_proj", sizes_.width, 3 * sizes_.width + 2 * sizes_.hidden_width,
            Bias::without),
        norms_(weights / "attn", sizes_.head_width, config.epsilon),
        out_(weights / "attn.to_out", sizes_.width + sizes_.hidden_width, sizes_.width, Bias::without) {}

  // Only the tokens from `first` on come out.
  at::Tensor operator()(const at::Tensor& tokens, const Tensors& modulation, const Rotation& rotation,
                        std::int64_t first, const Pass& pass) const {
    Residual stream(tokens);
    Tensors parts =
        split_views(in_(norm_(stream, pass, {modulation[1], modulation[0]}), pass),
                    {sizes_.width, sizes_.width, sizes_.width, sizes_.hidden_width, sizes_.hidden_width});
    at::Tensor hidden =
        attention_of(heads_of(norms_(parts[0], parts[1], parts[2], pass), sizes_.head_width, rotation));
    hidden = gated_silu_after(hidden, parts[3], parts[4]);
    parts.clear();
    if (first > 0) {
      stream = Residual(stream.sum().slice(1, first));
      hidden = hidden.slice(1, first);
    }
    return stream.add(out_(hidden, pass), modulation[2]).sum();
  }

 private:
  BlockSizes sizes_;
  ModulatedNorm norm_;
  Linear in_;
  HeadNorms norms_;
  Linear out_;
};

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        width_(config_.block.width),
        stream_(stream_dtype(weights)),
        time_(weights / "time_guidance_embed.timestep_embedder", {"linear_1", "linear_2"},
              {config_.time_features, width_, width_}, Activation::silu, Bias::without),
        text_modulation_(weights / "double_stream_modulation_txt.linear", width_, 6 * width_, Bias::without),
        image_modulation_(weights / "double_stream_modulation_img.linear", width_, 6 * width_, Bias::without),
        single_modulation_(weights / "single_stream_modulation.linear", width_, 3 * width_, Bias::without),
        text_in_(weights / "context_embedder", config_.text_width * std::ssize(config_.taps), width_,
                 Bias::without),
        image_in_(weights / "x_embedder", parts.token_width(), width_, Bias::without),
        double_blocks_(blocks_of<DoubleBlock>(weights, "transformer_blocks", config_.depths[0], config_)),
        single_blocks_(
            blocks_of<SingleBlock>(weights, "single_transformer_blocks", config_.depths[1], config_)),
        exit_modulation_(weights / "norm_out.linear", width_, 2 * width_, Bias::without),
        exit_norm_(weights / "proj_out", config_.epsilon),
        exit_(weights / "proj_out", width_, parts.token_width(), Bias::without) {}

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const at::Tensor& text = condition.at(text_name);
    Positions positions(rope_axes(config_), noisy.device());
    positions.line(text.size(1), {0, 0, 0, 0}, {0, 0, 0, 1}).grid({noisy, 1}, {0, 0, 0, 0});
    Tensors images = {to_tokens(noisy, 1)};
    for (std::size_t index = 0; condition.contains(reference_name(index)); ++index) {
      const at::Tensor& reference = condition.at(reference_name(index));
      images.push_back(to_tokens(reference, 1));
      positions.grid({reference, 1}, {10 * static_cast<double>(index + 1), 0, 0, 0});
    }
    const Rotation rotation = positions.rotation();

    const at::Tensor time = at::silu(time_(sinusoids(timesteps, config_.time_features), pass));
    const Tensors for_text = modulation_parts(text_modulation_(time, pass), 6);
    const Tensors for_image = modulation_parts(image_modulation_(time, pass), 6);
    const Tensors for_both = modulation_parts(single_modulation_(time, pass), 3);

    Tensors streams = {text_in_(text.flatten(2), pass).to(stream_)};
    streams.push_back(image_in_(at::cat(images, 1), pass).to(stream_));
    for (const auto& block : double_blocks_) streams = block(streams, for_text, for_image, rotation, pass);
    at::Tensor tokens = single_blocks_.empty() ? streams[1] : at::cat(streams, 1);
    streams.clear();
    for (const auto& block : single_blocks_) {
      const std::int64_t first = &block == &single_blocks_.back() ? text.size(1) : 0;
      tokens = block(tokens, for_both, rotation, first, pass);
    }

    const Tensors last = modulation_parts(exit_modulation_(time, pass), 2);
    tokens = exit_norm_(tokens.narrow(1, 0, images.front().size(1)), pass, {last[0], last[1]});
    return to_latents(exit_(tokens, pass), noisy, 1);
  }

 private:
  TransformerConfig config_;
  std::int64_t width_;
  at::ScalarType stream_;
  Mlp time_;
  Linear text_modulation_, image_modulation_, single_modulation_, text_in_, image_in_;
  std::vector<Block<DoubleBlock>> double_blocks_;
  std::vector<Block<SingleBlock>> single_blocks_;
  Linear exit_modulation_;
  ModulatedNorm exit_norm_;
  Linear exit_;
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) {
  return std::make_shared<ModelOf<Transformer>>(std::move(parts));
}

}  // namespace halftune::klein
