#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "adapters/adapter_file.h"
#include "data/images/control.h"
#include "device/cuda_loading.h"
#include "device/device.h"
#include "device/out_of_memory.h"
#include "project/consistency.h"
#include "project/model_defaults.h"
#include "tasks/images/methods.h"
#include "tasks/images/render.h"
#include "tasks/model_kind.h"

namespace halftune {
namespace {

CaptionTokenizer tokenizer_with_embedding(const SampleRequest& request, const StoredImageModel& model,
                                          Adapter& adapter, Channel& channel) {
  if (request.embedding.empty()) return CaptionTokenizer(model);
  const StoredEmbedding stored = load_embedding(request.embedding, model, adapter);
  for (const std::string& warning : unused_tensor_warnings(request.embedding, stored.unused))
    channel.warn(warning);
  const auto tokenizer_for = [&](std::string_view token) {
    return CaptionTokenizer(
        model, {std::string(trim(token)), trim(token).empty() ? 0 : stored.vectors.front().shape.front()});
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
  return CaptionTokenizer(model);
}

Image control_image(const SampleRequest& request, Size size) {
  Image image = load_image(request.control, size);
  const ControlNetSettings usual;
  return request.canny ? canny_edges(image, usual.canny_low, usual.canny_high) : image;
}

// With the model's defaults.
SampleRequest suited_to(const StoredImageModel& model, SampleRequest request, Channel& channel) {
  const Settings given{.model = request.model, .precision = request.precision, .preview = request.preview};
  for (const std::string& warning : idle_flag_warnings(given, model.family())) channel.warn(warning);
  if (!model.summary.variant && !(given.preview.steps && given.preview.guidance)) {
    throw InputError(model.path.string(),
                     ": its files do not say whether it is the base model or the distilled ",
                     "one. Add --variant base or --variant distilled, or give both --steps and --guidance.");
  }
  if (given.preview.width) require_side_for(model.family(), "--width", *given.preview.width);
  if (given.preview.height) require_side_for(model.family(), "--height", *given.preview.height);
  const Settings filled = with_model_defaults(given, model.summary, has_bf16(request.device));
  if (filled.preview.guidance == 1 && !filled.preview.negative_prompt.empty())
    channel.warn("--negative has no effect without a --guidance other than 1.");
  request.preview = filled.preview;
  request.precision = filled.precision;
  return request;
}

// The first reference gives its size to the result, unless one is asked for.
void start_from_references(RenderRequest& render, const SampleRequest& request, ModelLoader loader) {
  const FamilySpec& family = loader.model.family();
  if (!family.takes_references)
    throw InputError("--reference: ", family.title, " takes no reference images. Remove it.");
  for (const fs::path& file : request.references) {
    const auto [size, crop] = lone_reference(verify_image(file), family.side_multiple);
    if (render.references.empty())
      render.size = {request.preview.width.value_or(size.width),
                     request.preview.height.value_or(size.height)};
    const at::Tensor pixels = pixels_of(load_image(file, size, *crop)) / 127.5 - 1;
    const auto encode = [&] {
      render.references.push_back(loader.networks().vae_encoder(loader)(pixels.to(loader.device)).mean.cpu());
    };
    if (!attempt(loader.device, encode)) continue;
    loader.device = at::kCPU;
    encode();
  }
}

}  // namespace

void sample_image(const SampleRequest& given, Channel& channel) {
  const c10::NoGradGuard no_grad;
  require_writable_folder(fs::absolute(given.out).parent_path());
  if (const auto warning = device_warning(given.device)) channel.warn(*warning);
  const std::unique_ptr<StoredImageModel> opened = open_image_model(given.model);
  StoredImageModel& model = *opened;
  const SampleRequest request = suited_to(model, given, channel);
  for (const std::string& warning : model.warnings) channel.warn(warning);
  if (!request.controlnet.empty()) {
    ControlNetHost& host = controlnet_host(model);
    for (const std::string& warning : host.review_controlnet(request.controlnet)) channel.warn(warning);
    host.attach_controlnet(request.controlnet, request.control_strength);
  }

  ModelLoader loader{model, plan_precision(model, request.precision), choose_device(request.device)};
  Adapter adapter =
      request.adapter.empty() ? Adapter(loader.device) : load_adapter(request.adapter, model, loader.device);
  if (fs::is_regular_file(request.adapter) && bundles_embeddings(request.adapter)) {
    channel.warn(concat(request.adapter.string(), ": its bundled embeddings are not used."));
  }
  const CaptionTokenizer tokenizer = tokenizer_with_embedding(request, model, adapter, channel);
  const Pass pass{.adapter = &adapter, .strength = request.strength};

  RenderRequest render = render_request(request.preview, model.summary.resolution);
  if (!request.controlnet.empty()) render.control = control_image(request, render.size);
  if (!request.references.empty()) start_from_references(render, request, loader);
  PreviewPlan plan;
  at::Tensor latents;
  offloading_if_short(loader.device, [&](const BlockSet& offloaded) {
    loader.offloaded = offloaded;
    encode_prompts(render, loader, tokenizer.encode(request.prompt),
                   tokenizer.encode(request.preview.negative_prompt), pass);
    latents = render_latents(loader, model.networks().denoiser(loader, {}), pass, render, plan, channel);
  });
  save_png(decode_image(loader, model.networks().vae_decoder(loader), latents, plan), request.out);
}

}  // namespace halftune
