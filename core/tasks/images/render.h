#pragma once

#include "data/images/image.h"
#include "run/channel.h"
#include "tasks/images/model_loader.h"
#include "train/run_plan.h"

// Text to image, for previews, regularization images and `halftune sample`.
namespace halftune {

struct RenderRequest {
  Condition prompt;
  Condition negative;
  Size size;
  Sampling sampling;
  double guidance = 1;
  std::optional<Image> control;
  bool reports_progress = true;
  std::vector<at::Tensor> references;  // the latents that an edit starts from
};

// Without the conditions, from settings with the model's defaults. A side that they leave unset is
// `resolution`.
RenderRequest render_request(const PreviewSettings& settings, std::int64_t resolution);

// Fills in the conditions. The text encoders are loaded only meanwhile.
void encode_prompts(RenderRequest& request, const ModelLoader& loader, const TokenIds& prompt,
                    const TokenIds& negative, const Pass& pass);

// Where memory runs out, these two go on from the work already done, and leave in `plan` the thriftier way
// that fitted. They throw OutOfMemory if none does.
at::Tensor render_latents(const ModelLoader& loader, const Predict& predict, const Pass& pass,
                          const RenderRequest& request, PreviewPlan& plan, Channel& channel);

// Whether that plan decodes so many latents without tiles.
bool decodes_whole(const ImageModel& model, PreviewPlan plan, std::int64_t latents);

// Throws RunError rather than return the black image that NaN would give.
Image decode_image(const ModelLoader& loader, const DecodeLatents& decode, const at::Tensor& latents,
                   PreviewPlan& plan);

// [1, 3, height, width], from 0 to 255.
at::Tensor pixels_of(const Image& image);

// How many the dataset's folder lacks of dataset.generate.
std::int64_t missing_regularization_images(const DatasetSettings& dataset);

// Fills those datasets' folders with the base model's images, sampled as previews are. A stop loses none of
// them.
void draw_regularization_images(const Settings& settings, const std::vector<std::size_t>& datasets,
                                const ModelLoader& loader, Channel& channel);

}  // namespace halftune
