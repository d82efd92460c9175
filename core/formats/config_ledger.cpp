#include "formats/config_ledger.h"

#include <algorithm>

#include "base/error.h"

namespace halftune {
namespace {

using nlohmann::json;

struct KnownKeys {
  std::string used;             // read, or shown by the tensors' names and shapes
  std::string harmless;         // they leave what the model computes as it is
  json fixed = json::object();  // only this value is implemented
};

// diffusers' trainers save their moving average's options among the model's.
constexpr const char* average_keys =
    " decay min_decay inv_gamma power optimization_step update_after_step use_ema_warmup";

// What any transformers configuration may hold: bookkeeping, other heads, and options of training and
// generation.
constexpr const char* transformers_keys =
    " transformers_version dtype torch_dtype name_or_path use_cache return_dict output_attentions "
    "output_hidden_states chunk_size_feed_forward id2label label2id num_labels problem_type finetuning_task "
    "task_specific_params tokenizer_class torchscript use_bfloat16 tf_legacy_loss gradient_checkpointing "
    "is_decoder is_encoder_decoder add_cross_attention tie_encoder_decoder pruned_heads initializer_range "
    "initializer_factor dropout attention_dropout bos_token_id pad_token_id sep_token_id unk_token_id "
    "max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature "
    "top_k "
    "top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
    "num_return_sequences output_scores return_dict_in_generate remove_invalid_values transformers.js_config";

KnownKeys unet_keys() {
  return {
      concat(
          "in_channels out_channels sample_size block_out_channels layers_per_block down_block_types ",
          "mid_block_type up_block_types transformer_layers_per_block reverse_transformer_layers_per_block ",
          "cross_attention_dim attention_head_dim num_attention_heads norm_num_groups use_linear_projection ",
          "addition_time_embed_dim projection_class_embeddings_input_dim time_embedding_dim"),
      concat("upcast_attention dropout addition_embed_type_num_heads class_embeddings_concat ",
             "mid_block_only_cross_attention", average_keys),
      {{"act_fn", "silu"},
       {"addition_embed_type", "text_time"},
       {"attention_type", "default"},
       {"center_input_sample", false},
       {"class_embed_type", nullptr},
       {"conv_in_kernel", 3},
       {"conv_out_kernel", 3},
       {"cross_attention_norm", nullptr},
       {"downsample_padding", 1},
       {"dual_cross_attention", false},
       {"encoder_hid_dim", nullptr},
       {"encoder_hid_dim_type", nullptr},
       {"flip_sin_to_cos", true},
       {"freq_shift", 0},
       {"mid_block_scale_factor", 1},
       {"norm_eps", 1e-5},
       {"num_class_embeds", nullptr},
       {"only_cross_attention", false},
       {"resnet_out_scale_factor", 1},
       {"resnet_skip_time_act", false},
       {"resnet_time_scale_shift", "default"},
       {"time_embedding_act_fn", nullptr},
       {"time_embedding_type", "positional"},
       {"timestep_post_act", nullptr}}};
}

KnownKeys scheduler_keys() {
  return {
      "prediction_type rescale_betas_zero_snr",
      // These choose how to sample, and leave the noise process alone.
      "algorithm_type clip_sample clip_sample_range corrector_order disable_corrector "
      "dynamic_thresholding_ratio "
      "eta euler_at_final final_sigmas_type flow_shift interpolation_type lambda_min_clipped "
      "lower_order_final "
      "noise_sampler_seed original_inference_steps predict_x0 predictor_order sample_max_value "
      "set_alpha_to_one "
      "shift_terminal sigma_max sigma_min skip_prk_steps solver_order solver_p solver_type steps_offset "
      "tau_func "
      "thresholding time_shift_type timestep_scaling timestep_spacing use_beta_sigmas use_dynamic_shifting "
      "use_exponential_sigmas use_karras_sigmas use_lu_lambdas variance_type",
      {{"beta_start", 0.00085},
       {"beta_end", 0.012},
       {"beta_schedule", "scaled_linear"},
       {"num_train_timesteps", 1000},
       {"snr_shift_scale", 1},
       {"timestep_type", "discrete"},
       {"trained_betas", nullptr},
       {"use_flow_sigmas", false}}};
}

KnownKeys known_keys(ConfigFile kind) {
  switch (kind) {
    case ConfigFile::pipeline:
      return {"unet vae text_encoder text_encoder_2 tokenizer tokenizer_2 scheduler",
              "safety_checker requires_safety_checker feature_extractor image_encoder add_watermarker "
              "force_zeros_for_empty_prompt",
              {{"requires_aesthetics_score", false}}};
    case ConfigFile::unet:
      return unet_keys();
    case ConfigFile::controlnet: {
      KnownKeys keys = unet_keys();
      keys.used += " conditioning_channels conditioning_embedding_out_channels global_pool_conditions";
      keys.fixed["controlnet_conditioning_channel_order"] = "rgb";
      return keys;
    }
    case ConfigFile::vae:
      return {
          "in_channels out_channels latent_channels block_out_channels layers_per_block down_block_types "
          "up_block_types norm_num_groups scaling_factor",
          concat("sample_size force_upcast", average_keys),
          {{"act_fn", "silu"},
           {"latents_mean", nullptr},
           {"latents_std", nullptr},
           {"mid_block_add_attention", true},
           {"shift_factor", 0},
           {"use_post_quant_conv", true},
           {"use_quant_conv", true}}};
    case ConfigFile::text_encoder:
      return {
          "architectures model_type vocab_size hidden_size intermediate_size projection_dim "
          "num_hidden_layers "
          "num_attention_heads max_position_embeddings hidden_act",
          concat("eos_token_id tie_word_embeddings", transformers_keys),
          {{"layer_norm_eps", 1e-5}, {"is_causal", true}}};
    case ConfigFile::scheduler:
      return scheduler_keys();
    case ConfigFile::language_model:
      break;
  }
  return {
      "architectures model_type vocab_size hidden_size intermediate_size num_hidden_layers "
      "num_attention_heads "
      "num_key_value_heads head_dim hidden_act rms_norm_eps attention_bias mlp_bias tie_word_embeddings "
      "max_position_embeddings original_max_position_embeddings rope_theta rope_scaling rope_parameters "
      "partial_rotary_factor use_sliding_window sliding_window max_window_layers layer_types eos_token_id",
      concat("pretraining_tp is_llama_config max_sequence_length unsloth_fixed unsloth_version",
             transformers_keys),
      {{"is_causal", true},
       {"rope_interleaved", false},
       {"use_mrope", false},
       {"per_layer_config", json::object()}}};
}

}  // namespace

std::vector<std::string> review_config(const fs::path& path, const json& config, ConfigFile kind) {
  const KnownKeys keys = known_keys(kind);
  std::string known = concat(keys.used, " ", keys.harmless);
  for (const auto& entry : keys.fixed.items()) {
    known += " " + entry.key();
    // A list gives a value for each level.
    const json value = config.value(entry.key(), json());
    const auto is_standard = [&](const json& one) { return one == entry.value(); };
    if (value.is_null() || is_standard(value) ||
        (value.is_array() && std::ranges::all_of(value, is_standard)))
      continue;
    throw InputError(entry.key(), " = ", value.is_structured() && value.size() > 4 ? "[...]" : value.dump(),
                     " is not supported. Use a model that has ", entry.value().dump(), " there.");
  }
  return unknown_key_warnings(path, unknown_keys(config, known));
}

std::vector<std::string> unknown_keys(const json& config, std::string_view known) {
  const std::vector<std::string> names = split(known, ' ');
  std::vector<std::string> unknown;
  for (const auto& [key, value] : config.items()) {
    // The libraries' notes to themselves start with an underscore.
    if (value.is_null() || key.starts_with('_') || std::ranges::count(names, key) > 0) continue;
    unknown.push_back(key);
  }
  return unknown;
}

std::vector<std::string> unknown_key_warnings(const fs::path& path, const std::vector<std::string>& keys) {
  if (keys.empty()) return {};
  return {concat(path.string(), ": these keys are unknown, and have no effect: ", join(keys, ", "), ".")};
}

}  // namespace halftune
