#pragma once

#include <algorithm>

#include "formats/model_layout.h"

// What is known of the model families without LibTorch. The hub, presets, importers and window read this.
namespace halftune {
namespace flow {
struct Description;
}
struct GgufArchitecture;

// A network of a model that may come in several files.
struct ModelPart {
  std::string name;  // of its component
  fs::path path;     // empty if none was found
  std::int64_t parameters = 0;
  std::string storage;  // as in "bf16", or "scaled fp8"
  std::string problem;  // why it cannot be used, if it cannot
};

struct ModelSummary {
  std::string family;  // its FamilySpec::name
  std::string title;
  Medium medium = Medium::images;
  // Of an image model.
  Prediction prediction = Prediction::epsilon;
  std::string prediction_evidence;
  bool prediction_guessed = false;  // where either is as likely
  bool zero_terminal_snr = false;
  std::int64_t resolution = 0;                     // that it was trained at
  std::optional<Variant> variant = Variant::base;  // unset if nothing says
  std::vector<ModelPart> parts;                    // of a flow model
  // Of a language model.
  std::int64_t parameters = 0;
  std::int64_t context_length = 0;
  std::optional<ChatTemplate> chat_template;  // the built-in one that its own resembles
  bool has_chat_template = false;             // that can be run
};

// What a user says of a model, beside its files. The paths are local, and empty where they are left to a
// search.
struct ModelChoices {
  fs::path name;  // as the user gave it, which may be a hub id
  fs::path text_encoder;
  fs::path vae;
  std::optional<Variant> variant;
};

// A network of a model. Its name starts its modules' paths, and is its folder in a diffusers model.
// As there, a VAE is "vae", and the name of a text encoder starts with "text_encoder".
struct ComponentSpec {
  std::string name;
  ComponentKind kind = ComponentKind::denoiser;
};

// Globs over module paths, for the presets of adapter.targets.
struct TargetSets {
  std::vector<std::string> attention;
  std::vector<std::string> standard;
  std::vector<std::string> all;
  std::string examples;  // of what a user may list in their place
};

// Sizes are GiB of VRAM.
struct ImagePresets {
  std::int64_t frozen_gib = 0;  // the weights, in half precision
  std::int64_t step_gib = 0;    // the activations of one image
  std::int64_t gib_for_pairs = 0;
  std::int64_t gib_for_controlnet_batches = 0;
  std::int64_t gib_for_own_resolution = 0;  // a smaller GPU trains at 768 px
  bool trains_text_encoder = false;
  double embedding_rate = 0;
  double lora_rate = 1e-4;
  bool may_quantise = true;
  bool may_lower_resolution = true;  // on a CPU, and where nothing else makes it fit
  bool has_convolutions = false;     // which a style's LoRA then changes too, at a smaller scale
  std::int64_t regularization_images = 50;
};

// How images are usually generated.
struct UsualSampling {
  std::int64_t steps = 20;
  double guidance = 7;
};

struct FamilySpec {
  std::string name;   // in --json and in checkpoints
  std::string title;  // for users
  Medium medium = Medium::images;
  std::string network = "transformer";  // what users call its first component
  std::vector<TaskKind> tasks = {TaskKind::lora};
  std::vector<ComponentSpec> components;  // what an adapter mainly changes comes first
  TargetSets targets;
  ImagePresets presets;

  std::vector<std::string> idle_keys;  // settings of its medium that do nothing for it
  std::int64_t side_multiple = 8;      // of an image, in pixels
  bool prefers_bf16 = false;
  bool takes_references = false;
  bool trained_on_tags = false;  // so that a tagger suits its captions
  UsualSampling base_sampling;
  std::optional<UsualSampling> distilled_sampling;  // unset: it has no distilled form
  std::string training_adapter;                     // the hub id of the usual one, if there is any
  bool base_wants_training_adapter = false;         // as a distilled model does
  std::string base_model;               // the hub id of the model to train on, in place of a distilled one
  std::vector<std::string> lora_marks;  // parts of keys that only its LoRAs have, with underscores for dots
  std::shared_ptr<const flow::Description> flow;  // of a flow-matching transformer

  // Relatives may all claim a file, and leave it to the opening to tell them apart.
  std::function<bool(const ModelFiles&)> detect;
  // Says what a detected model is, if its configuration shows a variant that cannot be trained.
  std::function<std::string(const ModelFiles&)> unsupported = [](const ModelFiles&) { return ""; };
  // Of an image model, from its headers alone. Throws InputError.
  std::function<ModelSummary(const ModelFiles&)> summarise;
  // Of one that cannot be opened since a part is missing or wrong, which its `parts` then tell. Otherwise
  // unset.
  std::function<std::optional<ModelSummary>(const ModelFiles&, const ModelChoices&)> summarise_incomplete =
      [](const ModelFiles&, const ModelChoices&) { return std::nullopt; };
  // What `inspect` prints of a ControlNet. Optional.
  std::function<nlohmann::ordered_json(const TensorTable&)> controlnet_facts;

  // How other programs know it.
  std::int64_t text_width = 0;  // by which an embedding shows its family
  std::vector<std::string> onetrainer_types;
  std::vector<std::string> ai_toolkit_archs;
  std::vector<std::string> kohya_names;  // its network_module without the package, and its base_model_version
  std::shared_ptr<const GgufArchitecture> gguf;  // of a language model

  bool trains(TaskKind task) const { return std::ranges::count(tasks, task) > 0; }
  bool trains_only_denoiser() const { return flow != nullptr; }
};

const std::vector<FamilySpec>& families();

// Throws InputError.
const FamilySpec& family_named(std::string_view name);

// Null if there is none.
const FamilySpec* find_family(const ModelFiles& files, Medium medium);

// Throws InputError, which says what the files hold instead.
const FamilySpec& detect_family(const ModelFiles& files, Medium medium);

// Those whose marks a LoRA's keys have.
std::vector<const FamilySpec*> families_of_lora(const TensorTable& lora);

// Of every family, with "controlnet", each once.
std::vector<std::string> component_names();

// As in "A, B or C".
std::string family_titles(Medium medium);

[[noreturn]] void refuse_as_model(const fs::path& path, const std::string& what_it_is,
                                  Medium medium = Medium::images);

}  // namespace halftune
