#pragma once

#include "data/images/image.h"
#include "run/channel.h"
#include "tasks/images/caption_tokenizer.h"
#include "tasks/images/conditioning.h"
#include "tasks/images/controls.h"
#include "train/run_plan.h"

// Text to image, for previews and for `halftune sample`.
namespace halftune {

struct RenderRequest {
  UNetCondition prompt;
  UNetCondition negative;
  Size size;
  Sampler sampler = Sampler::euler;
  std::int64_t steps = 0;
  double guidance = 1;
  std::uint64_t seed = 0;
  Steering steering;
  bool reports_progress = true;
};

// Without the conditions. A side that the settings leave unset is `resolution`.
RenderRequest render_request(const PreviewSettings& settings, std::int64_t resolution);

// Fills in the conditions. The text encoders are loaded only meanwhile.
void encode_prompts(RenderRequest& request, const ModelLoader& loader, const CaptionTokenizer& tokenizer,
                    std::string_view prompt, std::string_view negative, const Pass& pass);

// Where memory runs out, these two go on from the work already done, and leave in `plan` the thriftier way
// that fitted. They throw OutOfMemory if none does.
at::Tensor render_latents(const ModelLoader& loader, const UNet& unet, const Pass& pass,
                          const RenderRequest& request, PreviewPlan& plan, Channel& channel);

// Throws RunError rather than return the black image that NaN would give.
Image decode_image(const ModelLoader& loader, const VaeDecoder& decoder, const at::Tensor& latents,
                   PreviewPlan& plan);

}  // namespace halftune
