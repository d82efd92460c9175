#pragma once

#include "families/image_model.h"
#include "nn/trace.h"
#include "parts/language_model.h"
#include "project/settings.h"
#include "tasks/model_task.h"

// What each kind of model is asked, and how its answer is judged. A step, the forecast and the GPU check all
// call these.
namespace halftune {

// The tensors from which a Denoiser judges one example, on the CPU. The formulas are kohya's.
NamedTensors denoising_problem(const NoiseProcess& process, const TrainSettings& train,
                               const at::Tensor& latents, double timestep, std::uint64_t noise_seed,
                               std::uint64_t offset_seed);

// A problem shares its batch with a family's condition, so its names are kept apart from those.
inline constexpr const char* noisy_name = "problem.noisy";
inline constexpr const char* timestep_name = "problem.timestep";
inline constexpr const char* mask_name = "problem.mask";  // weights of one channel, at the latents' size

// An error is the mean over what is not masked, with no weight for the timestep.
BatchLoss denoising_loss(const at::Tensor& prediction, const NamedTensors& problems, LossKind kind);

// A continued LoRA may, whatever adapter.text_encoder says.
bool trains_text_encoder(const NamedTensors& trainables);

// The networks of an image model's step.
struct Denoiser {
  Denoiser(const ImageModel& model, const WeightSource& weights, const NamedTensors& trainables,
           bool encodes_text);

  // A batch holds problems and their conditions, and their texts' ids unless those came encoded.
  at::Tensor prediction(const Batch& batch, const Pass& pass) const;
  BatchLoss loss(const Batch& batch, const Pass& pass, LossKind kind) const {
    return denoising_loss(prediction(batch, pass), batch.tensors, kind);
  }

  EncodeIds encode_text;  // empty where captions are cached
  Predict predict;
  bool trains_text;
};

// Meta tensors like those that the text gives on the target.
Condition text_shapes(const ImageModel& model, const WeightSource& on_meta, const TokenIds& text,
                      at::Device target);

// The token after each of the places, which count through the texts, is to be predicted.
Batch next_token_batch(const TokenIds& ids, std::vector<std::int64_t> lengths,
                       const std::vector<std::int64_t>& places);

BatchLoss next_token_loss(const LanguageModel& model, const Batch& batch, const Pass& pass);

}  // namespace halftune
