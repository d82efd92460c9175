#include "tasks/images/sample.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "adapters/adapter_file.h"
#include "data/images/control.h"
#include "device/device.h"
#include "device/out_of_memory.h"
#include "formats/model_layouts.h"
#include "tasks/images/controlnet_job.h"
#include "tasks/images/embedding_job.h"
#include "tasks/images/lora_setup.h"
#include "tasks/images/render.h"
#include "tasks/unused_tensors.h"

namespace halftune {
namespace {

CaptionTokenizer load_embedding(const SampleRequest& request, const DiffusionModel& model, Adapter& adapter,
                                Channel& channel) {
  if (request.embedding.empty()) return CaptionTokenizer();
  const StoredEmbedding stored = read_embedding(request.embedding, model);
  for (const std::string& warning : unused_tensor_warnings(request.embedding, stored.unused))
    channel.warn(warning);
  blaming(request.embedding, [&] { add_embedding(adapter, stored); });
  const auto tokenizer_for = [&](std::string_view token) {
    return CaptionTokenizer(
        {std::string(trim(token)), trim(token).empty() ? 0 : stored.vectors.front().shape.front()});
  };
  // ComfyUI and A1111 know an embedding by its file's name.
  for (const std::string& token : request.token.empty()
                                      ? std::vector{stored.token, request.embedding.stem().string()}
                                      : std::vector{request.token}) {
    CaptionTokenizer tokenizer = tokenizer_for(token);
    if (tokenizer.mentions_word(request.prompt) || tokenizer.mentions_word(request.preview.negative_prompt))
      return tokenizer;
  }
  channel.warn(concat(request.embedding.string(), ": has no effect, since the prompt lacks its word, ",
                      request.token.empty() ? stored.token : request.token, "."));
  return CaptionTokenizer();
}

ControlNet load_controlnet(const SampleRequest& request, const ModelLoader& loader, Channel& channel) {
  const auto stored = open_checked_controlnet(request.controlnet, loader.model);
  for (const std::string& warning : stored.warnings) channel.warn(warning);
  const auto plan = PrecisionPlan::uniform({"controlnet"}, request.precision.floating(), "");
  return {Weights("controlnet", fetch_stored(stored.origin, stored.tensors), plan, loader.device),
          stored.config};
}

at::Tensor control_pixels(const SampleRequest& request, Size size) {
  const Image image = load_image(request.control, size);
  const ControlNetSettings usual;
  return pixels_of(request.canny ? canny_edges(image, usual.canny_low, usual.canny_high) : image) / 255;
}

}  // namespace

void sample_image(const SampleRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  require_writable_folder(fs::absolute(request.out).parent_path());
  if (const auto warning = device_warning(request.device)) channel.warn(*warning);
  const DiffusionModel model = open_model(request.model);
  const ModelInventory inventory = take_inventory(model);
  for (const std::string& warning : model_warnings(model, inventory)) channel.warn(warning);

  ModelLoader loader{model, plan_precision(model, inventory, request.precision),
                     choose_device(request.device)};
  Adapter adapter = request.adapter.empty() ? Adapter(loader.device)
                                            : load_adapter(request.adapter, model, inventory, loader.device);
  if (fs::is_regular_file(request.adapter) && bundles_embeddings(request.adapter)) {
    channel.warn(concat(request.adapter.string(), ": its bundled embeddings are not used."));
  }
  const CaptionTokenizer tokenizer = load_embedding(request, model, adapter, channel);
  const Pass pass{.adapter = &adapter, .strength = request.strength};

  RenderRequest render = render_request(request.preview, model.resolution);
  std::optional<ControlNet> controlnet;
  if (!request.controlnet.empty()) {
    render.steering = {&controlnet.emplace(load_controlnet(request, loader, channel)),
                       control_pixels(request, render.size), request.control_strength};
  }
  PreviewPlan plan;
  at::Tensor latents;
  offloading_if_short(loader.device, [&](const BlockSet& offloaded) {
    loader.offloaded = offloaded;
    encode_prompts(render, loader, tokenizer, request.prompt, request.preview.negative_prompt, pass);
    latents = render_latents(loader, loader.unet(), pass, render, plan, channel);
  });
  save_png(decode_image(loader, loader.vae_decoder(), latents, plan), request.out);
}

}  // namespace halftune
