#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "base/files.h"

// What becomes of each key of a model's configuration files: it is used, or harmless, or named.
namespace halftune {

struct KnownKeys {
  std::string used;                                 // read, or shown by the tensors' names and shapes
  std::string harmless;                             // they leave what the model computes as it is
  nlohmann::json fixed = nlohmann::json::object();  // only this value is implemented
};

// What any transformers configuration may hold: bookkeeping, other heads, and options of training and
// generation.
inline constexpr const char* transformers_keys =
    " transformers_version dtype torch_dtype name_or_path use_cache return_dict output_attentions "
    "output_hidden_states chunk_size_feed_forward id2label label2id num_labels problem_type finetuning_task "
    "task_specific_params tokenizer_class torchscript use_bfloat16 tf_legacy_loss gradient_checkpointing "
    "is_decoder is_encoder_decoder add_cross_attention tie_encoder_decoder pruned_heads initializer_range "
    "initializer_factor dropout attention_dropout bos_token_id pad_token_id sep_token_id unk_token_id "
    "max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature "
    "top_k "
    "top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size "
    "num_return_sequences output_scores return_dict_in_generate remove_invalid_values transformers.js_config";

// diffusers' trainers save their moving average's options among the model's.
inline constexpr const char* average_keys =
    " decay min_decay inv_gamma power optimization_step update_after_step use_ema_warmup";

// Throws InputError, with no path in it, for a value that changes the arithmetic in a way that is not
// implemented. Returns a warning if there are unknown keys, which diffusers and transformers pass over too.
std::vector<std::string> review_config(const fs::path& path, const nlohmann::json& config,
                                       const KnownKeys& keys);

// Those that are not null, and not among the known ones, which are separated by spaces.
std::vector<std::string> unknown_keys(const nlohmann::json& config, std::string_view known);

// None if there are no keys.
std::vector<std::string> unknown_key_warnings(const fs::path& path, const std::vector<std::string>& keys);

}  // namespace halftune
