#pragma once

#include <functional>
#include <optional>

#include "formats/model_config.h"
#include "formats/safetensors.h"

namespace halftune {

template <typename Config>
struct StoredComponent {
  fs::path origin;      // for messages
  TensorTable tensors;  // under diffusers' names
  Config config;
  std::vector<std::string> warnings;
};

// A Stable Diffusion model as it lies on disk, whichever layout it came in. Opening one reads only headers.
struct DiffusionModel {
  fs::path path;
  Family family = Family::sd1;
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
  fs::path path;  // a single file or a diffusers folder
  fs::path vae;   // optional: replaces the model's own
  std::optional<Prediction> prediction;
  Switch zero_terminal_snr = Switch::automatic;
  // Optional. It may correct a prediction type that nothing states, before anything is made to depend on it.
  std::function<void(DiffusionModel&)> find_prediction;
};

// Throws InputError, saying what the path holds instead.
DiffusionModel open_diffusion_model(const ModelRequest& request);

// The first part of a module path: "text_encoder" or "text_encoder_2".
std::string text_encoder_name(std::size_t index);

// Of the sinusoids of each of SDXL's size ids; 0 elsewhere.
std::int64_t size_id_width(const DiffusionModel& model);

// The modelspec entries of a model, or of an adapter for it of a kind such as "lora".
Metadata model_spec(const DiffusionModel& model, const std::string& adapter_kind = "");

std::string family_title(Family family);

}  // namespace halftune
