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

// The images that one load of the model can generate.
class Series {
 public:
  Series(std::span<const SampleRequest> requests, Channel& channel)
      : requests_(requests),
        channel_(channel),
        model_(open_image_model(requests.front().model)),
        first_(suited_to(*model_, requests.front(), channel)),
        loader_(prepared_loader()),
        adapter_(loader_.device) {}

  void generate(bool reports_progress, const std::function<void()>& written) {
    take_up(requests_.front());
    RenderRequest shared = render_request(first_.preview, model_->summary.resolution);
    shared.reports_progress = reports_progress;
    if (!first_.controlnet.empty()) shared.control = control_image(first_, shared.size);
    if (!first_.references.empty()) start_from_references(shared, first_, loader_);

    PreviewPlan plan;
    std::vector<std::vector<Condition>> prompts;
    std::size_t next = 0;
    at::Tensor latents;
    DecodeLatents decode;
    const auto write = [&] {
      if (!decode) decode = model_->networks().vae_decoder(loader_);
      save_png(decode_image(loader_, decode, latents, plan), requests_[next].out);
      ++next;
      written();
    };
    offloading_if_short(loader_.device, [&](const BlockSet& offloaded) {
      loader_.offloaded = offloaded;
      decode = nullptr;
      if (prompts.empty()) prompts = encoded_prompts();
      const Predict predict = model_->networks().denoiser(loader_, {});
      while (true) {
        shared.prompt = prompts[next].front();
        shared.negative = prompts[next].back();
        latents = render_latents(loader_, predict, take_up(requests_[next]), shared, plan, channel_);
        // The last is decoded once the denoiser is out of the way.
        if (next + 1 == requests_.size()) return;
        write();
      }
    });
    write();
  }

 private:
  ModelLoader prepared_loader() {
    for (const std::string& warning : model_->warnings) channel_.warn(warning);
    if (!first_.controlnet.empty()) {
      ControlNetHost& host = controlnet_host(*model_);
      for (const std::string& warning : host.review_controlnet(first_.controlnet)) channel_.warn(warning);
      host.attach_controlnet(first_.controlnet, first_.control_strength);
    }
    return {*model_, plan_precision(*model_, first_.precision), choose_device(first_.device)};
  }

  // One adapter is held at a time.
  Pass take_up(const SampleRequest& request) {
    if (held_ == nullptr || held_->adapter != request.adapter || held_->embedding != request.embedding) {
      held_ = nullptr;
      adapter_ = Adapter(loader_.device);
      if (!request.adapter.empty()) adapter_ = load_adapter(request.adapter, *model_, loader_.device);
      if (fs::is_regular_file(request.adapter) && bundles_embeddings(request.adapter))
        channel_.warn(concat(request.adapter.string(), ": its bundled embeddings are not used."));
      tokenizer_.emplace(tokenizer_with_embedding(request, *model_, adapter_, channel_));
      held_ = &request;
    }
    return {.adapter = &adapter_, .strength = request.strength};
  }

  bool changes_prompts(const SampleRequest& request) const {
    return !request.embedding.empty() ||
           std::ranges::any_of(components_of(*model_, ComponentKind::text_encoder),
                               [&](const ModelComponent& encoder) { return adapter_.adapts(encoder.name); });
  }

  // The prompt and the negative one, for each request. The text encoders are loaded only meanwhile.
  std::vector<std::vector<Condition>> encoded_prompts() {
    const auto encode = model_->networks().encoder_of_each_text(loader_);
    std::vector<std::vector<Condition>> all;
    std::vector<Condition> unchanged;
    for (const SampleRequest& request : requests_) {
      channel_.throw_if_stopping();
      const Pass pass = take_up(request);
      const auto both = [&] {
        return encode({tokenizer_->encode(first_.prompt), tokenizer_->encode(first_.preview.negative_prompt)},
                      pass);
      };
      if (unchanged.empty() && !changes_prompts(request)) unchanged = both();
      all.push_back(changes_prompts(request) ? both() : unchanged);
    }
    return all;
  }

  std::span<const SampleRequest> requests_;
  Channel& channel_;
  std::unique_ptr<StoredImageModel> model_;
  SampleRequest first_;  // with the model's defaults
  ModelLoader loader_;
  const SampleRequest* held_ = nullptr;  // whose adapter and tokenizer those are
  Adapter adapter_;
  std::optional<CaptionTokenizer> tokenizer_;
};

// A ControlNet and its strength are part of the loaded model.
bool needs_other_model(const SampleRequest& one, const SampleRequest& next) {
  return one.model.path != next.model.path || one.controlnet != next.controlnet ||
         one.control_strength != next.control_strength;
}

}  // namespace

void sample_images(std::span<const SampleRequest> requests, Channel& channel,
                   const std::function<void(std::size_t)>& written) {
  const c10::NoGradGuard no_grad;
  require_writable_folder(fs::absolute(requests.front().out).parent_path());
  if (const auto warning = device_warning(requests.front().device)) channel.warn(*warning);
  for (std::size_t done = 0; done < requests.size();) {
    const auto rest = requests.subspan(done);
    const auto last = std::ranges::adjacent_find(rest, needs_other_model);
    Series({rest.begin(), last == rest.end() ? last : last + 1}, channel)
        .generate(/*reports_progress=*/requests.size() == 1, [&] { written(done++); });
  }
}

void sample_image(const SampleRequest& given, Channel& channel) {
  sample_images({&given, 1}, channel, [](std::size_t) {});
}

}  // namespace halftune
