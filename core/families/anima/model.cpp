#include "families/anima/model.h"

#include <ATen/ATen.h>

#include "families/anima/conditioner.h"
#include "nn/ops/zero_keys.h"

// Cosmos' transformer, on one frame. The image attends to itself and to the text in turn.
namespace halftune::anima {
namespace {

using namespace flow;

constexpr double head_epsilon = 1e-5;
// Texts are padded to a multiple of this, so that most can share a pass.
constexpr std::int64_t row_multiple = 64;
constexpr std::int64_t t5_end_id = 1;

// Pads the second axis to that size.
at::Tensor with_zero_rows(const at::Tensor& tensor, std::int64_t rows) {
  Shape missing = tensor.sizes().vec();
  missing[1] = rows - missing[1];
  return at::cat({tensor, tensor.new_zeros(missing)}, 1);
}

// A low-rank modulation of its own, added to the shared one. The order is shift, scale, gate.
class Modulator {
 public:
  Modulator(const Weights& weights, const TransformerConfig& config, std::int64_t count)
      : count_(count),
        down_(weights / "linear_1", config.block.width, config.time_width, Bias::without),
        up_(weights / "linear_2", config.time_width, count * config.block.width, Bias::without) {}

  Tensors operator()(const at::Tensor& time, const at::Tensor& shared, const Pass& pass) const {
    const at::Tensor own = up_(down_(time, pass), pass);
    return modulation_parts(shared.narrow(1, 0, own.size(1)) + own, count_);
  }

 private:
  std::int64_t count_;
  Linear down_, up_;
};

class CrossBlock {
 public:
  CrossBlock(const Weights& weights, const TransformerConfig& config)
      : norm_(weights, config.epsilon),
        self_attention_(weights / "attn1", config.block, head_epsilon),
        cross_attention_(weights / "attn2", config.block, config.text_block.width, head_epsilon),
        mlp_(weights / "ff.net", {"0.proj", "2"},
             {config.block.width, config.block.hidden_width, config.block.width}, Activation::gelu,
             Bias::without) {
    for (const char* name : {"norm1", "norm2", "norm3"}) modulators_.emplace_back(weights / name, config, 3);
  }

  at::Tensor operator()(const at::Tensor& tokens, const at::Tensor& text, const at::Tensor& time,
                        const at::Tensor& shared, const Rotation& rotation, const Pass& pass) const {
    Residual stream(tokens);
    const auto add = [&](const Modulator& modulator, const auto& layer) {
      const Tensors modulation = modulator(time, shared, pass);
      stream.add(layer(norm_(stream, pass, {modulation[1], modulation[0]})), modulation[2]);
    };
    add(modulators_[0], [&](const at::Tensor& input) { return self_attention_(input, rotation, pass); });
    add(modulators_[1], [&](const at::Tensor& input) {
      const auto [query, key, value] = cross_attention_.heads(input, text, {}, pass);
      // The text's padding is rows of zeros, whose keys and values need no product.
      return cross_attention_.output(
          attention_with_zero_keys(query.flatten(2), key.flatten(2), value.flatten(2), query.size(2),
                                   context_rows - key.size(1)),
          pass);
    });
    add(modulators_[2], [&](const at::Tensor& input) { return mlp_(input, pass); });
    return stream.sum();
  }

 private:
  ModulatedNorm norm_;
  std::vector<Modulator> modulators_;
  SelfProjections self_attention_;
  CrossProjections cross_attention_;
  Mlp mlp_;
};

class Transformer {
 public:
  Transformer(const Weights& weights, const Parts& parts)
      : config_(parts.transformer),
        width_(config_.block.width),
        time_(weights / "time_embed.t_embedder", {"linear_1", "linear_2"}, {width_, width_, 3 * width_},
              Activation::silu, Bias::without),
        time_norm_(weights / "time_embed.norm", width_, config_.epsilon),
        image_in_(weights / "patch_embed.proj", parts.token_width() + 4, width_, Bias::without),
        stream_(stream_dtype(weights)),
        blocks_(blocks_of<CrossBlock>(weights, "transformer_blocks", config_.depths[0], config_)),
        exit_modulator_(weights / "norm_out", config_, 2),
        exit_norm_(weights / "proj_out", config_.epsilon),
        exit_(weights / "proj_out", width_, parts.token_width(), Bias::without) {}

  at::Tensor operator()(const at::Tensor& noisy, const at::Tensor& timesteps, const Condition& condition,
                        const Pass& pass) const {
    const at::Tensor features = sinusoids(timesteps / 1000, width_);
    const at::Tensor shared = time_(features, pass).to(at::kFloat);
    const at::Tensor time = at::silu(time_norm_(features, pass));
    const Rotation rotation =
        Positions(rope_axes(config_), noisy.device()).grid({noisy, 2}, {0, 0, 0}).rotation(Pairing::halves);
    // The last channel would mark a video's padding.
    at::Tensor tokens = image_in_(to_tokens(with_zero_rows(noisy, noisy.size(1) + 1), 2), pass).to(stream_);
    for (const auto& block : blocks_)
      tokens = block(tokens, condition.at(text_name), time, shared, rotation, pass);

    const Tensors last = exit_modulator_(time, shared, pass);
    return to_latents(exit_(exit_norm_(tokens, pass, {last[1], last[0]}), pass), noisy, 2,
                      PatchOrder::channels_last);
  }

 private:
  TransformerConfig config_;
  std::int64_t width_;
  Mlp time_;
  RmsNorm time_norm_;
  Linear image_in_;
  at::ScalarType stream_;
  std::vector<Block<CrossBlock>> blocks_;
  Modulator exit_modulator_;
  ModulatedNorm exit_norm_;
  Linear exit_;
};

bool is_t5_id(std::int64_t id) { return id < 0; }

class Model final : public ModelOf<Transformer> {
 public:
  using ModelOf::ModelOf;

  EncodeEach encoder_of_each_text(const WeightSource& weights) const override {
    return [encoder = text_states(weights),
            conditioner = Conditioner(weights("text_conditioner"), parts.transformer)](
               const std::vector<TokenIds>& texts, const Pass& pass) {
      // An empty text has one state of zeros.
      const Padding one_at_least{.to = [](std::int64_t) { return 1; }};
      std::vector<TokenIds> first_halves = texts;
      for (TokenIds& text : first_halves) std::erase_if(text, is_t5_id);
      std::vector<Condition> conditions;
      for (const at::Tensor& states : encoder(first_halves, pass, one_at_least)) {
        const TokenIds& text = texts[conditions.size()];
        TokenIds t5_ids(std::ranges::find_if(text, is_t5_id), text.end());
        std::ranges::transform(t5_ids, t5_ids.begin(), as_t5_id);
        t5_ids.push_back(t5_end_id);
        const at::Tensor rows = conditioner(states.transpose(0, 1), t5_ids, pass);
        conditions.push_back(
            {{text_name, with_zero_rows(rows, rounded_up(std::ssize(t5_ids), row_multiple))}});
      }
      return conditions;
    };
  }

  std::int64_t text_length(const TokenIds& text) const override {
    return rounded_up(std::ranges::count_if(text, is_t5_id) + 1, row_multiple);
  }
};

}  // namespace

std::shared_ptr<const FlowModel> make_model(Parts parts) { return std::make_shared<Model>(std::move(parts)); }

}  // namespace halftune::anima
