#include "project/other_names.h"

#include <array>

#include "base/strings.h"

namespace halftune {
namespace {

// From kohya's scripts, OneTrainer, ai-toolkit, diffusers, transformers, TRL, PEFT, Axolotl and
// LLaMA-Factory.
constexpr auto names_by_key = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"task", "training_method stage finetuning_type textual_inversion"},
    {"model.path",
     "pretrained_model_name_or_path name_or_path model_name_or_path base_model base_model_name ckpt "
     "dit"},
    {"model.text_encoder", "te"},
    {"model.training_adapter", "assistant_lora_path base_weights dedistill"},
    {"model.prediction", "v_parameterization prediction_type is_v_pred v_pred vpred"},
    {"model.zero_terminal_snr", "ztsnr rescale_betas_zero_snr"},
    {"model.clip_skip", "text_encoder_layer_skip"},
    {"model.chat_template", "prompt_template"},
    {"dataset.path", "train_data_dir image_dir image_directory instance_data_dir folder_path dataset_path"},
    {"dataset.trigger", "trigger_word instance_prompt class_tokens activation_tag"},
    {"dataset.repeats", "num_repeats dataset_repeats balancing"},
    {"dataset.shuffle_tags", "shuffle_caption shuffle_tokens enable_tag_shuffling"},
    {"dataset.keep_tags", "keep_tokens keep_tags_count"},
    {"dataset.tag_dropout", "caption_tag_dropout_rate token_dropout_rate"},
    {"dataset.caption_dropout", "caption_dropout_rate proportion_empty_prompts"},
    {"dataset.flip", "flip_aug flip_x random_flip mirror augmentation"},
    {"dataset.random_crop", "crop_jitter augmentation"},
    {"dataset.masks", "masked_loss masked_training mask_path"},
    {"dataset.controls", "conditioning_data_dir"},
    {"dataset.references", "control_path control_directory"},
    {"dataset.prior",
     "is_reg reg_data_dir class_data_dir class_images with_prior_preservation regularization "
     "regularisation dreambooth"},
    {"dataset.generate", "num_class_images"},
    {"dataset.system", "system_prompt default_system_message"},
    {"dataset.loss_on", "train_on_inputs train_on_prompt assistant_only_loss completion_only_loss"},
    {"adapter.kind", "network_module network_type peft_type algo lycoris use_dora dora_wd"},
    {"adapter.factor", "lokr_factor decompose_factor"},
    {"adapter.rank", "dim network_dim lora_rank lora_r r"},
    {"adapter.alpha", "network_alpha lora_alpha linear_alpha"},
    {"adapter.targets", "target_modules lora_target_modules lora_target layer_filter locon"},
    {"adapter.text_encoder", "train_text_encoder network_train_unet_only"},
    {"adapter.init_from", "network_weights lora_model_name pretrained_lora_path"},
    {"adapter.conv_rank", "conv_dim"},
    {"adapter.dropout", "network_dropout lora_dropout dropout_probability"},
    {"embedding.token", "token_string placeholder_token"},
    {"embedding.start_word", "init_word initializer_token"},
    {"embedding.vectors", "num_vectors num_vectors_per_token token_count"},
    {"train.steps", "max_train_steps max_steps iterations iters"},
    {"train.epochs", "max_train_epochs num_train_epochs num_epochs"},
    {"train.batch_size", "train_batch_size per_device_train_batch_size micro_batch_size bs"},
    {"train.accumulation", "gradient_accumulation_steps gradient_accumulation grad_accum"},
    {"train.learning_rate", "lr"},
    {"train.text_encoder_learning_rate", "text_encoder_lr te_lr learning_rate_te"},
    {"train.lora_plus", "loraplus_lr_ratio loraplus"},
    {"train.schedule", "scheduler lr_scheduler lr_scheduler_type learning_rate_scheduler"},
    {"train.cycles", "lr_scheduler_num_cycles lr_num_cycles restarts"},
    {"train.warmup_steps", "lr_warmup_steps lr_warmup warmup_ratio"},
    {"train.optimizer", "optimizer_type optim optimiser use_8bit_adam"},
    {"train.beta1", "adam_beta1 betas momentum"},
    {"train.beta2", "adam_beta2 betas"},
    {"train.prodigy_coefficient", "d_coef"},
    {"train.weight_decay", "adam_weight_decay wd"},
    {"train.clip_norm", "max_grad_norm clip_grad_norm gradient_clipping"},
    {"train.ema_decay", "use_ema"},
    {"train.prior_weight", "prior_loss_weight reg_weight regularization"},
    {"train.min_snr_gamma", "snr_gamma"},
    {"train.loss", "loss_type"},
    {"train.noise_offset", "offset_noise_weight"},
    {"train.timestep_sampling", "timestep_type timestep_distribution weighting_scheme"},
    {"train.timestep_shift", "discrete_flow_shift flow_shift"},
    {"train.min_timestep", "min_denoising_steps min_noising_strength"},
    {"train.max_timestep", "max_denoising_steps max_noising_strength"},
    {"train.resolution", "max_resolution image_size"},
    {"train.buckets", "enable_bucket aspect_ratio_bucketing"},
    {"train.dpo_beta", "rl_beta pref_beta"},
    {"train.sequence_length",
     "context context_length max_seq_length max_length sequence_len cutoff_len block_size ctx"},
    {"train.pack", "packing sample_packing"},
    {"train.device", "gpu gpu_ids"},
    {"train.recompute", "gradient_checkpointing activation_checkpointing"},
    {"train.shard", "fsdp deepspeed zero_stage sharding"},
    {"train.offload", "blocks_to_swap block_swap layer_offloading low_vram lowvram"},
    {"train.fast", "torch_compile cuda_graphs"},
    {"train.memory_limit_gib", "max_memory vram_limit"},
    {"train.threads", "num_threads"},
    {"precision.base",
     "mixed_precision weight_dtype torch_dtype quantize quantization quantisation quantization_bit "
     "qtype fp8_base qlora 4_bit 4bit 8_bit 8bit load_in_4bit load_in_8bit bitsandbytes"},
    {"precision.compute", "train_dtype bnb_4bit_compute_dtype"},
    {"precision.tf32", "allow_tf32"},
    {"precision.overrides", "no_half_vae"},
    {"checkpoint.every", "save_every save_every_n_steps save_steps checkpointing_steps"},
    {"checkpoint.keep", "save_total_limit checkpoints_total_limit max_step_saves_to_keep"},
    {"validation.share", "validation_split val_set_size val_size test_size held_out eval"},
    {"validation.every", "validate_every_n_steps eval_steps"},
    {"preview.every", "sample_every sample_every_n_steps sample_after"},
    {"preview.prompts", "sample_prompts validation_prompt"},
    {"preview.negative_prompt", "neg"},
    {"preview.sampler", "sample_sampler noise_scheduler"},
    {"preview.steps", "sample_steps num_inference_steps"},
    {"preview.guidance", "cfg cfg_scale guidance_scale"},
    {"preview.max_tokens", "max_new_tokens"},
    {"output.dir", "output_dir training_folder workspace_dir"},
    {"output.name", "output_name"},
    {"output.dtype", "save_precision output_dtype"},
    {"output.format", "save_model_as output_model_format"},
    {"output.tensorboard", "log_with report_to logging_dir"},
});

}  // namespace

TextList other_names(const Setting& setting) {
  for (const auto& [key, names] : names_by_key) {
    if (key == setting.key) return split(names, ' ');
  }
  return {};
}

TextList keys_with_other_names() {
  TextList keys;
  for (const auto& entry : names_by_key) keys.emplace_back(entry.first);
  return keys;
}

}  // namespace halftune
