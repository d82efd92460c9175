#include "tasks/diffusion/sample.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "formats/lora_file.h"
#include "nn/device.h"
#include "tasks/diffusion/lora_setup.h"
#include "tasks/diffusion/render.h"
#include "text/clip_tokenizer.h"

namespace halftune {
namespace {

void encode_prompts(const SampleRequest& request, const ModelLoader& loader, const Pass& pass,
                    RenderRequest& render) {
  const ClipTokenizer tokenizer;
  const TextEncoders encoders = loader.text_encoders();
  render.prompt = encode_texts(loader.model, encoders, {tokenizer.encode(request.prompt)}, pass);
  render.negative =
      encode_texts(loader.model, encoders, {tokenizer.encode(request.preview.negative_prompt)}, pass);
}

}  // namespace

void sample_picture(const SampleRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  require_writable_folder(fs::absolute(request.out).parent_path());
  if (const auto warning = device_warning(request.device)) channel.warn(*warning);
  const DiffusionModel model = open_model(request.model);
  const ModelInventory inventory = take_inventory(model);
  for (const std::string& warning : model_warnings(model, inventory)) channel.warn(warning);

  const ModelLoader loader{model, plan_precision(model, inventory, request.precision),
                           choose_device(request.device)};
  const Adapter adapter = request.adapter.empty()
                              ? Adapter(loader.device)
                              : load_adapter(request.adapter, model, inventory, loader.device);
  if (fs::is_regular_file(request.adapter) && bundles_embeddings(request.adapter)) {
    channel.warn(concat(request.adapter.string(), ": its bundled embeddings are not used."));
  }
  const Pass pass{.adapter = &adapter, .strength = request.strength};

  RenderRequest render = render_request(request.preview, model.resolution);
  encode_prompts(request, loader, pass, render);
  const at::Tensor latents = render_latents(loader, loader.unet(), pass, render, channel);
  save_png(decode_picture(loader, loader.vae_decoder(), latents), request.out);
}

}  // namespace halftune
