#include "families/stable_diffusion/diffusion_sketch.h"

namespace halftune {
namespace {

std::string numbered(const std::string& path, std::size_t index) {
  return path + "." + std::to_string(index);
}

Sketched sketch_resnet(Sketch& sketch, const std::string& path, const Sketched& input, std::int64_t outputs,
                       const Sketched& time = {}) {
  Sketched hidden = sketch.activation(sketch.norm(path + ".norm1", input));
  hidden = sketch.convolution(path + ".conv1", hidden, outputs);
  if (time.defined())
    hidden = sketch.sum(hidden, sketch.linear(path + ".time_emb_proj", sketch.activation(time), outputs));
  hidden = sketch.norm(path + ".norm2", hidden);
  hidden = sketch.activation(hidden);
  hidden = sketch.convolution(path + ".conv2", hidden, outputs);
  return sketch.sum(
      input.channels == outputs ? input : sketch.linear(path + ".conv_shortcut", input, outputs), hidden);
}

Sketched sketch_attention(Sketch& sketch, const std::string& path, const Sketched& tokens,
                          const Sketched& source) {
  const Sketched query = sketch.linear(path + ".to_q", tokens, tokens.channels);
  const Sketched key = sketch.linear(path + ".to_k", source, tokens.channels);
  const Sketched value = sketch.linear(path + ".to_v", source, tokens.channels);
  return sketch.linear(path + ".to_out.0", sketch.attention(query, key, value), tokens.channels);
}

Sketched sketch_transformer_block(Sketch& sketch, const std::string& path, const Sketched& input,
                                  const Sketched& context) {
  const Sketched normed = sketch.norm(path + ".norm1", input);
  Sketched tokens = sketch.sum(input, sketch_attention(sketch, path + ".attn1", normed, normed));
  tokens = sketch.sum(
      tokens, sketch_attention(sketch, path + ".attn2", sketch.norm(path + ".norm2", tokens), context));
  return sketch.sum(
      tokens,
      sketch.linear(path + ".ff.net.2",
                    sketch.gated_gelu(sketch.linear(
                        path + ".ff.net.0.proj", sketch.norm(path + ".norm3", tokens), 8 * input.channels)),
                    input.channels));
}

// A UNet, or the copy of its way down in a ControlNet.
class UNetSketch {
 public:
  // The skips, finest first, and then the middle.
  using Features = std::vector<Sketched>;

  UNetSketch(Sketch& sketch, std::string component, const UNetConfig& config, const Sketched& context)
      : sketch_(sketch), component_(std::move(component)), config_(config), context_(context) {
    time_ = embedded(".time_embedding", config.levels.front().channels);
    if (config.added_width > 0) time_ = sketch.sum(time_, embedded(".add_embedding", config.added_width));
  }

  Features down(const Sketched& latents, const Sketched& hint = {}) {
    Sketched hidden = sketch_.convolution(component_ + ".conv_in", latents, config_.levels.front().channels);
    if (hint.defined()) hidden = sketch_.sum(hidden, hint);
    Features features = {hidden};
    for (std::size_t number = 0; const UNetLevel& level : config_.levels) {
      const std::string block = numbered(component_ + ".down_blocks", number++);
      for (std::size_t index = 0; const std::int64_t depth : level.down_depths)
        features.push_back(hidden = stage(block, index++, hidden, level, depth));
      if (number == config_.levels.size()) break;
      features.push_back(hidden =
                             sketch_.convolution(block + ".downsamplers.0.conv", hidden, level.channels, 2));
    }
    for (std::int64_t index = 0; index < config_.middle_resnets; ++index) {
      hidden = stage(component_ + ".mid_block", index, hidden, config_.levels.back(),
                     index == 0 ? config_.middle_depth : 0);
    }
    features.push_back(hidden);
    return features;
  }

  Sketched up(Features skips) {
    Sketched hidden = skips.back();
    skips.pop_back();
    for (std::size_t number = 0; number < config_.levels.size(); ++number) {
      const UNetLevel& level = config_.levels[config_.levels.size() - 1 - number];
      const std::string block = numbered(component_ + ".up_blocks", number);
      for (std::size_t index = 0; const std::int64_t depth : level.up_depths) {
        hidden = stage(block, index++, sketch_.joined(hidden, skips.back()), level, depth);
        skips.pop_back();
      }
      if (skips.empty()) break;
      hidden = sketch_.convolution(block + ".upsamplers.0.conv", sketch_.copied(hidden, skips.back().size),
                                   level.channels);
    }
    return sketch_.convolution(component_ + ".conv_out",
                               sketch_.activation(sketch_.norm(component_ + ".conv_norm_out", hidden)),
                               latent_channels);
  }

 private:
  Sketched embedded(const std::string& embedder, std::int64_t inputs) {
    const std::int64_t width = 4 * config_.levels.front().channels;
    const Sketched features = sketch_.given({context_.size.batch}, inputs);
    const std::string path = component_ + embedder;
    return sketch_.linear(path + ".linear_2",
                          sketch_.activation(sketch_.linear(path + ".linear_1", features, width)), width);
  }

  Sketched stage(const std::string& block, std::size_t index, const Sketched& input, const UNetLevel& level,
                 std::int64_t depth) {
    const std::string resnet = numbered(block + ".resnets", index);
    Sketched hidden =
        sketch_.block(resnet, [&] { return sketch_resnet(sketch_, resnet, input, level.channels, time_); });
    if (depth == 0) return hidden;
    const std::string path = numbered(block + ".attentions", index);
    const Sketched normed = sketch_.norm(path + ".norm", hidden);
    Sketched tokens = sketch_.linear(path + ".proj_in", normed, level.channels);
    for (std::int64_t number = 0; number < depth; ++number) {
      const std::string own = numbered(path + ".transformer_blocks", number);
      tokens = sketch_.block(own, [&] { return sketch_transformer_block(sketch_, own, tokens, context_); });
    }
    return sketch_.sum(hidden, sketch_.linear(path + ".proj_out", tokens, level.channels));
  }

  Sketch& sketch_;
  std::string component_;
  const UNetConfig& config_;
  const Sketched& context_;
  Sketched time_;
};

Sketched sketch_hint(Sketch& sketch, const std::string& path, const ControlNetConfig& config,
                     const Sketched& controls) {
  const std::vector<std::int64_t>& widths = config.hint_widths;
  Sketched hidden = sketch.convolution(path + ".conv_in", sketch.copied(controls, controls.size), widths[0]);
  for (std::size_t layer = 0; layer + 2 < 2 * widths.size(); ++layer) {
    hidden = sketch.convolution(numbered(path + ".blocks", layer), sketch.activation(hidden),
                                widths[(layer + 1) / 2], layer % 2 == 0 ? 1 : 2);
  }
  return sketch.convolution(path + ".conv_out", sketch.activation(hidden), config.encoder.levels[0].channels);
}

UNetSketch::Features sketch_controlnet(Sketch& sketch, const ControlNetConfig& config,
                                       const Sketched& latents, const Sketched& controls,
                                       const Sketched& context) {
  UNetSketch encoder(sketch, "controlnet", config.encoder, context);
  const std::string hint = "controlnet.controlnet_cond_embedding";
  UNetSketch::Features features =
      encoder.down(latents, sketch.block(hint, [&] { return sketch_hint(sketch, hint, config, controls); }));
  for (std::size_t index = 0; Sketched & map : features) {
    map = sketch.linear(&map == &features.back() ? "controlnet.controlnet_mid_block"
                                                 : numbered("controlnet.controlnet_down_blocks", index++),
                        map, map.channels);
  }
  return features;
}

Sketched sketch_clip_block(Sketch& sketch, const std::string& path, const ClipConfig& config,
                           const Sketched& input) {
  const Sketched normed = sketch.norm(path + ".layer_norm1", input);
  const Sketched query = sketch.linear(path + ".self_attn.q_proj", normed, config.width);
  const Sketched key = sketch.linear(path + ".self_attn.k_proj", normed, config.width);
  const Sketched value = sketch.linear(path + ".self_attn.v_proj", normed, config.width);
  const Sketched tokens = sketch.sum(
      input, sketch.linear(path + ".self_attn.out_proj", sketch.attention(query, key, value), config.width));
  const Sketched hidden =
      sketch.linear(path + ".mlp.fc1", sketch.norm(path + ".layer_norm2", tokens), config.hidden_width);
  const Sketched active = config.activation == ClipActivation::gelu
                              ? sketch.activation(hidden)
                              : sketch.product(hidden, sketch.activation(hidden));
  return sketch.sum(tokens, sketch.linear(path + ".mlp.fc2", active, config.width));
}

Sketched vae_input(Sketch& sketch, MapSize size, std::int64_t channels) {
  Sketched input = sketch.given(size, channels);
  input.channels_first = true;
  return input;
}

Sketched sketch_vae_middle(Sketch& sketch, const std::string& path, const Sketched& input) {
  const Sketched hidden = sketch_resnet(sketch, path + ".resnets.0", input, input.channels);
  const Sketched tokens = sketch.copied(sketch.norm(path + ".attentions.0.group_norm", hidden), hidden.size);
  return sketch_resnet(
      sketch, path + ".resnets.1",
      sketch.sum(hidden, sketch.copied(sketch_attention(sketch, path + ".attentions.0", tokens, tokens),
                                       hidden.size)),
      input.channels);
}

}  // namespace

Sketched sketch_text_encoder(Sketch& sketch, const std::string& component, const ClipConfig& config,
                             std::int64_t pieces) {
  const std::string model = component + ".text_model";
  const MapSize size{pieces, clip_positions};
  Sketched tokens =
      sketch.embedding(model + ".embeddings.token_embedding", size, config.vocabulary, config.width);
  const std::string added = clip_added_tokens;
  tokens = sketch.sum(
      tokens, sketch.embedding(component + "." + added.substr(0, added.find('.')), size, 0, config.width));
  Sketched states;
  for (std::int64_t index = 0; index < config.blocks - config.skipped_blocks; ++index) {
    const std::string path = numbered(model + ".encoder.layers", index);
    states = tokens;
    tokens = sketch.block(path, [&] { return sketch_clip_block(sketch, path, config, tokens); });
  }
  return config.penultimate ? states : sketch.norm(model + ".final_layer_norm", tokens);
}

Sketched sketch_unet(Sketch& sketch, const UNetConfig& config, MapSize latents, const Sketched& context,
                     const ControlNetConfig* controlnet) {
  const Sketched noisy = sketch.given(latents, latent_channels);
  Sketched controls;
  UNetSketch::Features control;
  if (controlnet != nullptr) {
    const std::int64_t factor = std::int64_t{1} << (controlnet->hint_widths.size() - 1);
    controls = sketch.given({latents.batch, latents.height * factor, latents.width * factor}, 3);
    control = sketch_controlnet(sketch, *controlnet, noisy, controls, context);
  }
  UNetSketch unet(sketch, "unet", config, context);
  UNetSketch::Features features = unet.down(noisy);
  for (std::size_t index = 0; index < std::min(control.size(), features.size()); ++index)
    features[index] = sketch.sum(features[index], std::exchange(control[index], {}));
  return sketch.converted(unet.up(std::move(features)), 4);
}

void sketch_vae_encoder(Sketch& sketch, const VaeConfig& config, MapSize pixels) {
  const Sketched image = vae_input(sketch, pixels, 3);
  Sketched hidden =
      sketch.convolution("vae.encoder.conv_in", sketch.copied(image, pixels), config.channels[0]);
  for (std::size_t level = 0; const std::int64_t channels : config.channels) {
    const std::string path = numbered("vae.encoder.down_blocks", level++);
    for (std::int64_t index = 0; index < config.resnets; ++index)
      hidden = sketch_resnet(sketch, numbered(path + ".resnets", index), hidden, channels);
    if (level == config.channels.size()) break;
    hidden =
        sketch.convolution(path + ".downsamplers.0.conv", sketch.copied(hidden, hidden.size), channels, 2);
  }
  sketch_vae_middle(sketch, "vae.encoder.mid_block", hidden);
}

void sketch_vae_decoder(Sketch& sketch, const VaeConfig& config, MapSize latents) {
  Sketched hidden =
      sketch_vae_middle(sketch, "vae.decoder.mid_block",
                        sketch.convolution("vae.decoder.conv_in", vae_input(sketch, latents, latent_channels),
                                           config.channels.back()));
  for (std::size_t level = 0; level < config.channels.size(); ++level) {
    const std::int64_t channels = config.channels[config.channels.size() - 1 - level];
    const std::string path = numbered("vae.decoder.up_blocks", level);
    for (std::int64_t index = 0; index <= config.resnets; ++index)
      hidden = sketch_resnet(sketch, numbered(path + ".resnets", index), hidden, channels);
    if (level + 1 == config.channels.size()) break;
    const auto [batch, height, width] = hidden.size;
    hidden = sketch.convolution(path + ".upsamplers.0.conv",
                                sketch.copied(hidden, {batch, 2 * height, 2 * width}), channels);
  }
  sketch.convolution("vae.decoder.conv_out",
                     sketch.activation(sketch.norm("vae.decoder.conv_norm_out", hidden)), 3);
}

}  // namespace halftune
