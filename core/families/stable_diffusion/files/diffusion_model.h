#pragma once

#include "families/family.h"
#include "formats/model_config.h"
#include "formats/stored_component.h"

// One UNet, VAE and CLIP serve the three versions, shaped by these records.
namespace halftune::stable_diffusion {

enum class Version { sd1, sd2, sdxl };
constexpr auto spellings(Version) { return spelled("sd1", "sd2", "sdxl"); }
inline const FamilySpec& spec_of(Version version) { return family_named(name_of(version)); }

constexpr std::int64_t latent_channels = 4;
constexpr std::int64_t size_id_count = 6;

// As a depth: a transformer that has its norm and projections, but no block. SDXL's small ControlNet has one.
constexpr std::int64_t blockless_depth = -1;

struct UNetLevel {
  std::int64_t channels = 0;
  std::int64_t heads = 0;
  // For each resnet, the number of transformer blocks that follow it.
  std::vector<std::int64_t> down_depths;
  std::vector<std::int64_t> up_depths;
};

struct UNetConfig {
  std::vector<UNetLevel> levels;  // finest first
  std::int64_t middle_resnets = 2;
  std::int64_t middle_depth = 1;
  std::int64_t context_width = 0;
  std::int64_t added_width = 0;  // SDXL's pooled text and size features; 0 elsewhere
  std::int64_t groups = 32;
  bool linear_projection = false;
};

struct ControlNetConfig {
  UNetConfig encoder;  // its up_depths are unused
  // Of the network that reads the control image. Each after the first halves the image's sides.
  std::vector<std::int64_t> hint_widths;
};

// A Stable Diffusion model as it lies on disk, whichever layout it came in. Opening one reads only headers.
struct DiffusionModel {
  fs::path path;
  Version version = Version::sd1;
  Prediction prediction = Prediction::epsilon;
  std::string prediction_evidence;
  bool prediction_stated = true;    // by its files or the user
  bool prediction_guessed = false;  // where either is as likely, as in SD 2.x
  bool zero_terminal_snr = false;
  std::int64_t resolution = 0;  // that it was trained at
  StoredComponent<UNetConfig> unet;
  StoredComponent<VaeConfig> vae;
  std::vector<StoredComponent<ClipConfig>> text_encoders;
  std::vector<std::string> stray_names;  // tensors that belong to no component
  TensorTable spare_text_tensors;        // of SD 2.x's text encoder, which are never run: the last block, say
  std::vector<std::string> warnings;     // apart from its components' own
};

struct ModelRequest {
  fs::path vae;  // optional: replaces the model's own
  std::optional<Prediction> prediction;
  Switch zero_terminal_snr = Switch::automatic;
  // Optional. It may correct a prediction type that nothing states, before anything is made to depend on it.
  std::function<void(DiffusionModel&)> find_prediction;
};

// Throws InputError.
DiffusionModel open_diffusion_model(const ModelFiles& files, const ModelRequest& request = {});

ModelSummary summary_of(const DiffusionModel& model);

// The first part of a module path: "text_encoder" or "text_encoder_2".
std::string text_encoder_name(std::size_t index);

// Of the sinusoids of each of SDXL's size ids; 0 elsewhere.
std::int64_t size_id_width(const DiffusionModel& model);

// The modelspec entries of a model, or of an adapter for it of a kind such as "lora".
Metadata model_spec(const DiffusionModel& model, const std::string& adapter_kind = "");

}  // namespace halftune::stable_diffusion
