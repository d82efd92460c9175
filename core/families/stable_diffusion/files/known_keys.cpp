#include "families/stable_diffusion/files/layouts.h"

namespace halftune::stable_diffusion {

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

KnownKeys pipeline_keys() {
  return {"unet vae text_encoder text_encoder_2 tokenizer tokenizer_2 scheduler",
          "safety_checker requires_safety_checker feature_extractor image_encoder add_watermarker "
          "force_zeros_for_empty_prompt",
          {{"requires_aesthetics_score", false}}};
}

KnownKeys controlnet_keys() {
  KnownKeys keys = unet_keys();
  keys.used += " conditioning_channels conditioning_embedding_out_channels global_pool_conditions";
  keys.fixed["controlnet_conditioning_channel_order"] = "rgb";
  return keys;
}

KnownKeys text_encoder_keys() {
  return {
      "architectures model_type vocab_size hidden_size intermediate_size projection_dim "
      "num_hidden_layers "
      "num_attention_heads max_position_embeddings hidden_act",
      concat("eos_token_id tie_word_embeddings", transformers_keys),
      {{"layer_norm_eps", 1e-5}, {"is_causal", true}}};
}

}  // namespace halftune::stable_diffusion
