#pragma once

#include "base/rounding.h"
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

// The size of a batch of texts, or one that batches are padded to, so that one graph serves them all.
struct TextShape {
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
  std::int64_t texts = 0;    // without the padding
  std::int64_t longest = 0;  // of them, and of the padding

  // To a size that the fastest products take.
  static std::int64_t rounded(std::int64_t count) { return rounded_up(count, 16); }
};

// Whether this thread's steps on that device are replayed, and can be so on padded texts.
bool pads_texts(at::Device device);

struct TextProblems {
  TokenIds ids;
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> places;  // count through the texts. The token after each is to be predicted.
  std::vector<std::uint64_t> dropout_seeds;
};

// The padding is a last text, which has no loss. The dropout is made for that device.
Batch next_token_batch(const LanguageConfig& config, TextProblems problems,
                       const std::optional<TextShape>& padded = {}, double dropout = 0,
                       at::Device device = at::kCPU);

// Those of the model's tables that stay on the host, where the batch must still be. A replayed pass cannot
// read them itself.
void add_host_rows(Batch& batch, const LanguageModel& model);

BatchLoss next_token_loss(const LanguageModel& model, const Batch& batch, const Pass& pass);

// Makes a next_token_batch one of preference pairs: each has a text with the chosen reply, and then one with
// the rejected. Of each text, it takes the count of its targets and their score under the reference, if that
// is known. It is padded to that many texts.
Batch as_pairs(Batch batch, std::vector<std::int64_t> targets, std::vector<float> reference,
               std::int64_t texts);

// For each text of such a batch, the sum of its targets' log-probabilities.
at::Tensor reply_scores(const LanguageModel& model, const Batch& pairs, const Pass& pass);

// DPO's, for each pair.
BatchLoss preference_loss(const LanguageModel& model, const Batch& pairs, const Pass& pass, double beta);

}  // namespace halftune
