#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/choices.h"
#include "base/files.h"

// A project's settings. The schema holds each key's help and range; paths are absolute once loaded.
namespace halftune {

struct ModelSettings {
  fs::path path;
  fs::path vae;                    // empty: the model's own
  fs::path text_encoder;           // empty: the model's own, or one that lies near it
  std::optional<Variant> variant;  // unset: as its files say
  fs::path training_adapter;
  std::optional<Prediction> prediction;  // unset: detected
  Switch zero_terminal_snr = Switch::automatic;
  std::int64_t clip_skip = 1;
  std::optional<ChatTemplate> chat_template;  // unset: the model's own
  Switch enable_thinking = Switch::automatic;
};

struct DatasetSettings {
  fs::path path;
  std::string encoding;  // empty: UTF-8, or what a byte order mark says
  std::string trigger;
  std::vector<std::string> exclude;        // relative to the folder
  std::optional<std::int64_t> repeats;     // unset: from the folders' names
  std::optional<std::int64_t> resolution;  // unset: train.resolution
  bool shuffle_tags = false;
  std::int64_t keep_tags = 0;
  double tag_dropout = 0;
  double caption_dropout = 0;
  bool flip = false;
  bool random_crop = false;
  fs::path edits;  // the file of rotations, crops and painted masks
  fs::path masks;
  bool alpha_mask = false;
  fs::path controls;  // empty: Canny edges
  fs::path references;
  bool prior = false;
  std::int64_t generate = 0;
  std::int64_t overlap = 0;
  std::string prefix;
  bool end_of_text = true;
  std::string system;  // for conversations that have no system message
  LossScope loss_on = LossScope::replies;
  Switch chat = Switch::automatic;         // of preference pairs that are given as texts
  std::vector<std::string> ignore_fields;  // of records and messages
};

enum class TargetPreset { attention, standard, all };
constexpr auto spellings(TargetPreset) { return spelled("attention", "default", "all"); }

struct Targets {
  TargetPreset preset = TargetPreset::standard;
  std::optional<std::vector<std::string>> patterns;  // when set, replaces the preset
};

struct AdapterSettings {
  AdapterType kind = AdapterType::lora;
  std::optional<std::int64_t> factor;  // of LoKr; unset: the most even split
  std::int64_t rank = 16;
  std::optional<double> alpha;  // unset: the rank times the scale
  double scale = 1;
  Targets targets;
  bool text_encoder = false;
  fs::path init_from;
  std::optional<std::int64_t> conv_rank;  // unset: the rank
  std::optional<double> conv_alpha;       // unset: the scale of the other layers
  double dropout = 0;
};

struct ControlNetSettings {
  std::int64_t canny_low = 100;
  std::int64_t canny_high = 200;
};

struct EmbeddingSettings {
  std::string token;       // empty: the first word of the trigger, or else the output's name
  std::string start_word;  // empty: the rest of the trigger, or else "thing"
  std::int64_t vectors = 1;
};

struct TrainSettings {
  static constexpr std::int64_t default_steps = 2000;
  static constexpr std::int64_t default_sequence_length = 1024;

  std::optional<std::int64_t> steps;  // at most one of steps and epochs is set
  std::optional<std::int64_t> epochs;
  std::int64_t batch_size = 1;
  std::int64_t accumulation = 1;
  double learning_rate = 1e-4;
  std::optional<double> text_encoder_learning_rate;
  double lora_plus = 1;
  Schedule schedule = Schedule::cosine;
  std::int64_t cycles = 1;
  OptimizerKind optimizer = OptimizerKind::adamw;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double prodigy_coefficient = 1;
  std::int64_t warmup_steps = 0;
  double weight_decay = 0.01;
  double clip_norm = 1.0;  // 0: no clipping
  double ema_decay = 0;    // 0: off
  double prior_weight = 1;
  double dpo_beta = 0.1;
  double min_snr_gamma = 0;  // 0: off
  LossKind loss = LossKind::mse;
  double huber_c = 0.1;
  HuberSchedule huber_schedule = HuberSchedule::snr;
  double noise_offset = 0;
  std::int64_t min_timestep = 0;
  std::int64_t max_timestep = 1000;  // the first that is not drawn
  TimestepSampling timestep_sampling = TimestepSampling::logit_normal;
  std::optional<double> timestep_shift;    // unset: the family's
  std::optional<std::int64_t> resolution;  // unset: the model's own
  bool buckets = true;
  bool pack = false;
  std::optional<std::int64_t> sequence_length;  // unset: the default, or the model's context if shorter
  std::int64_t seed = 42;
  std::string device = "auto";
  Switch recompute = Switch::automatic;
  Switch offload = Switch::automatic;
  Switch shard = Switch::automatic;
  Fast fast = Fast::automatic;
  std::optional<double> memory_limit_gib;  // unset: the device's memory
  std::int64_t threads = 0;                // 0: one for each core

  // Not a key: the number of processes that the run began with. Each adds its batches to a step, and a resume
  // keeps that step whatever its own number.
  std::int64_t first_processes = 1;
  // Not a key: plan as if no other program used the GPU, for a choice that will outlast them.
  bool has_device_alone = false;

  std::int64_t batches_per_step() const { return accumulation * first_processes; }
};

struct PrecisionSettings {
  std::optional<BasePrecision> base;  // unset, these two follow the model: see model_defaults.h
  std::optional<Precision> compute;   // under a quantised base
  Matmul matmul = Matmul::half;
  bool tf32 = true;
  std::map<std::string, Precision> overrides;  // by module path, such as "vae" or "vae.decoder"
  double initial_scale = 65536;
  std::int64_t growth_interval = 2000;

  Quantisation quantisation() const {
    return parse_choice<Quantisation>(base ? name_of(*base) : "").value_or(Quantisation::none);
  }
  // Of the base's activations, and of its weights that are not quantised.
  Precision floating() const {
    if (!base) return Precision::fp16;
    return parse_choice<Precision>(name_of(*base)).value_or(compute.value_or(Precision::fp16));
  }
};

struct CacheSettings {
  double limit_gib = 20;
};

struct CheckpointSettings {
  std::int64_t every = 250;  // 0: only by the clock, on stopping and at the end
  double minutes = 15;
  std::optional<std::int64_t> keep;  // unset: all
};

struct ValidationSettings {
  double share = 0;                   // 0: no validation
  std::optional<std::int64_t> every;  // unset: checkpoint.every
  std::int64_t timesteps = 4;
};

struct PreviewSettings {
  std::int64_t every = 250;          // 0: none
  std::vector<std::string> prompts;  // empty: from the first example
  std::string negative_prompt;
  fs::path controls;    // empty: those of the dataset
  fs::path references;  // likewise
  bool ema = true;
  std::optional<Sampler> sampler;  // unset, these three follow the model: see model_defaults.h
  std::optional<std::int64_t> steps;
  std::optional<double> guidance;
  std::int64_t seed = 42;
  std::optional<std::int64_t> width;  // unset: the training resolution
  std::optional<std::int64_t> height;
  Switch chat = Switch::automatic;
  std::int64_t max_tokens = 96;
  double temperature = 0;  // 0: always the likeliest token
  double top_p = 0.9;
  Switch score = Switch::automatic;
};

enum class ExportMetadata { settings, all };
constexpr auto spellings(ExportMetadata) { return spelled("settings", "all"); }

struct OutputSettings {
  fs::path dir = "output";
  std::string name = "adapter";
  Precision dtype = Precision::fp16;
  std::optional<ExportFormat> format;
  ExportMetadata metadata = ExportMetadata::settings;
  bool ema = true;
  bool tensorboard = false;

  ExportFormat format_for(Medium medium, TaskKind task) const {
    return format.value_or(export_formats(medium, task).front());
  }
};

struct Settings {
  std::int64_t format = 1;
  TaskKind task = TaskKind::lora;
  ModelSettings model;
  std::vector<DatasetSettings> datasets;
  AdapterSettings adapter;
  ControlNetSettings controlnet;
  EmbeddingSettings embedding;
  TrainSettings train;
  PrecisionSettings precision;
  CacheSettings cache;
  CheckpointSettings checkpoint;
  ValidationSettings validation;
  PreviewSettings preview;
  OutputSettings output;
};

}  // namespace halftune
