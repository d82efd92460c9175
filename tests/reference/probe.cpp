// Shows the Python reference tests what the engine computes inside.
// Usage: reference-probe REQUEST.json INPUTS.safetensors OUTPUTS.safetensors

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/seeds.h"
#include "data/images/augmentation.h"
#include "formats/vae_file.h"
#include "nn/noise.h"
#include "nn/trace.h"
#include "tasks/images/methods.h"
#include "tasks/images/render.h"
#include "tests/reference/probe_main.h"
#include "text/clip_tokenizer.h"
#include "train/checkpoint.h"
#include "train/optimizer.h"

namespace halftune {
namespace {

using nlohmann::json;

std::string text_at(const json& request, const char* key) { return request.value(key, ""); }

struct LoadedModel {
  explicit LoadedModel(const json& request)
      : model(open_image_model({text_at(request, "model"), text_at(request, "vae")})),
        loader{*model, {}, at::kCPU},
        adapter(at::kCPU),
        pass{&adapter, request.value("strength", 1.0),
             request.value("recompute", false) ? BlockSet::all() : BlockSet()} {
    if (request.contains("adapter")) {
      adapter = load_adapter(text_at(request, "adapter"), *model, at::kCPU);
    }
    if (request.contains("tunes")) {
      for (const auto& [name, stored] : *model->components.front().tensors)
        adapter.tune(concat(model->components.front().name, ".", name), view_of(stored));
    }
    if (request.contains("embedding")) {
      const StoredEmbedding stored = load_embedding(text_at(request, "embedding"), *model, adapter);
      word = {text_at(request, "token"), stored.vectors.front().shape.front()};
    }
    if (request.contains("controlnet"))
      controlnet_host(*model).attach_controlnet(text_at(request, "controlnet"), 1);
    loader.precision = plan_precision(*model, precision_of(request));
    if (request.contains("checkpoint")) {
      const Checkpoint checkpoint = read_checkpoint(text_at(request, "checkpoint"));
      for (const auto& [path, module] :
           lora_modules(stored_values(checkpoint.trainables), record_from(checkpoint.run).task)) {
        adapter.import(path, model->layer_shape(path), module);
      }
    }
  }

  static PrecisionSettings precision_of(const json& request) {
    PrecisionSettings settings = requested_precision(request);
    settings.overrides = {{"vae", settings.floating()}};
    return settings;
  }

  Condition encode(const EncodeText& encoders, const std::vector<std::string>& prompts) const {
    const CaptionTokenizer tokenizer(*model, word);
    std::vector<TokenIds> texts;
    texts.reserve(prompts.size());
    for (const std::string& prompt : prompts) texts.push_back(tokenizer.encode(prompt));
    return encoders(texts, pass);
  }

  NewWord word;
  std::unique_ptr<StoredImageModel> model;
  ModelLoader loader;
  Adapter adapter;
  Pass pass;
};

NamedTensors tokens(const json& request) {
  const ClipTokenizer tokenizer;
  NamedTensors outputs;
  for (const auto& [index, text] : request.at("texts").items()) {
    outputs[index] = at::tensor(tokenizer.encode(text.get<std::string>()), at::kLong);
  }
  return outputs;
}

NamedTensors forward_and_backward(const json& request, const NamedTensors& inputs) {
  const LoadedModel loaded(request);
  const ModelLoader& loader = loaded.loader;
  const EncodeText encoders = loader.networks().text_encoder(loader);
  const Predict predict = loader.networks().denoiser(loader, {});
  NamedTensors outputs = loaded.encode(encoders, request.at("prompts"));
  // The inputs hold the rest of the condition.
  Condition condition = outputs;
  condition.insert(inputs.begin(), inputs.end());
  if (inputs.contains("controls")) condition[control_name] = inputs.at("controls");
  const LatentMoments moments = loader.networks().vae_encoder(loader)(inputs.at("pixels"));
  outputs.insert(
      {{"mean", moments.mean},
       {"variance", moments.variance},
       {"decoded", loader.networks().vae_decoder(loader)(inputs.at("latents"))},
       {"prediction", predict(inputs.at("latents"), inputs.at("timesteps"), condition, loaded.pass)}});
  if (request.contains("loss_scale")) {
    const double scale = request["loss_scale"];
    (at::mse_loss(outputs["prediction"], inputs.at("target")) * scale).backward();
    for (const auto& [name, tensor] : loaded.adapter.tensors()) {
      if (tensor.grad().defined()) outputs[name] = tensor.grad() / scale;
    }
  }
  return outputs;
}

// The inputs are the pixels of references.
NamedTensors sample(const json& request, const NamedTensors& inputs) {
  const LoadedModel loaded(request);
  const EncodeText encoders = loaded.loader.networks().text_encoder(loaded.loader);
  RenderRequest render{.prompt = loaded.encode(encoders, {text_at(request, "prompt")}),
                       .negative = loaded.encode(encoders, {text_at(request, "negative")}),
                       .size = {request.at("width"), request.at("height")},
                       .sampling = {parse_choice<Sampler>(text_at(request, "sampler")).value(),
                                    request.at("steps"), request.at("seed")},
                       .guidance = request.at("guidance")};
  for (const auto& [name, pixels] : inputs)
    render.references.push_back(loaded.loader.networks().vae_encoder(loaded.loader)(pixels).mean);
  Channel channel;
  PreviewPlan plan;
  return {{"latents", render_latents(loaded.loader, loaded.loader.networks().denoiser(loaded.loader, {}),
                                     loaded.pass, render, plan, channel)}};
}

at::Tensor row_of(std::initializer_list<std::uint64_t> numbers) {
  return at::tensor(std::vector<std::int64_t>(numbers.begin(), numbers.end()), at::kLong);
}

// What chance decides. STEP has a row for each example: its image, its timestep and the seeds of its two
// noises. STEP.N.more has the seeds of its noise offset and dropout, whether it is flipped, and its crop.
// STEP.class has the rows of the regularization images, and STEP.N.pixels the cropped image, if asked for.
NamedTensors draws(const json& request) {
  const std::unique_ptr<Job> opened = open_lora_job(load_project(text_at(request, "project")).settings, {});
  const auto& job = dynamic_cast<const ImageJob&>(*opened);
  const auto timestep_of = [&](std::uint64_t seed) {
    return job.model.networks().noise->random_timestep(
        {job.settings.train.min_timestep, job.settings.train.max_timestep},
        job.model.networks().latent_shape(1, job.examples.images().front().bucket), seed);
  };
  const DatasetSettings& dataset = job.settings.datasets.front();
  const auto luck_of = [&](std::size_t image, std::int64_t position) {
    const auto seed = [&](Purpose purpose) {
      return derive_seed(job.settings.train.seed, purpose, position);
    };
    return row_of({image, static_cast<std::uint64_t>(timestep_of(seed(Purpose::timestep))),
                   seed(Purpose::latent), seed(Purpose::noise)});
  };
  NamedTensors outputs;
  for (std::int64_t step = 1; step <= job.steps(); ++step) {
    std::vector<at::Tensor> rows;
    std::vector<at::Tensor> class_rows;
    for (const MicroBatch& batch : job.examples.batches().step(step)) {
      for (const Draw& draw : batch) {
        const auto seed = [&](Purpose purpose) {
          return derive_seed(job.settings.train.seed, purpose, draw.position);
        };
        const ExampleImage& image = job.examples.images()[job.examples.index_of(draw)];
        const Crop crop = random_crop(image.size, image.bucket, seed(Purpose::crop));
        const std::string name = concat(step, ".", rows.size());
        outputs[name + ".more"] =
            row_of({seed(Purpose::noise_offset), seed(Purpose::dropout),
                    Random(seed(Purpose::flip)).chance(0.5) ? 1U : 0U, static_cast<std::uint64_t>(crop.left),
                    static_cast<std::uint64_t>(crop.top)});
        const std::string caption = varied_caption(
            image.own_caption, dataset.trigger,
            {dataset.shuffle_tags, dataset.keep_tags, dataset.tag_dropout, dataset.caption_dropout},
            seed(Purpose::caption));
        outputs[name + ".caption"] =
            at::tensor(std::vector<std::int64_t>(caption.begin(), caption.end()), at::kLong);
        if (request.contains("pixels")) {
          const Crop used = dataset.random_crop ? crop : central_crop(image.size, image.bucket);
          outputs[name + ".pixels"] =
              pixels_of(load_image(image.path, image.bucket, used))[0].permute({1, 2, 0}).to(at::kByte);
        }
        rows.push_back(luck_of(job.examples.index_of(draw), draw.position));
        if (!job.examples.priors().empty())
          class_rows.push_back(luck_of(job.examples.prior_for(draw), -1 - draw.position));
      }
    }
    outputs[concat(step)] = at::stack(rows);
    if (!class_rows.empty()) outputs[concat(step, ".class")] = at::stack(class_rows);
  }
  for (const std::string module : request.value("modules", json::array()))
    outputs[module] = row_of({seed_of(module) % Dropout::pool_size});
  for (const ExampleImage& image : job.examples.held_out()) {
    for (std::int64_t look = 0; look < job.settings.validation.timesteps; ++look) {
      const auto seed = [&](Purpose purpose) {
        return derive_seed(static_cast<std::int64_t>(seed_of(image.content_hash)), purpose, look);
      };
      outputs[concat(image.path.filename().string(), ".", look)] =
          row_of({seed(Purpose::latent), seed(Purpose::noise)});
    }
  }
  return outputs;
}

// Descends on noisy bowls: the gradient of NAME at update N is NAME - target/NAME + noise/NAME[N].
NamedTensors descend(const json& request, const NamedTensors& inputs) {
  NamedTensors values;
  for (const auto& [name, tensor] : inputs) {
    if (name.find('/') == std::string::npos) values[name] = tensor.clone().set_requires_grad(true);
  }
  const auto optimizer =
      make_optimizer(Trainables(values), {parse_choice<OptimizerKind>(text_at(request, "optimizer")).value(),
                                          request.at("weight_decay"), request.at("betas")[0],
                                          request.at("betas")[1], request.value("d_coef", 1.0)});
  const c10::NoGradGuard no_grad;
  for (std::int64_t update = 0; const double rate : request.at("rates")) {
    for (const auto& [name, value] : values)
      value.mutable_grad() = value - inputs.at("target/" + name) + inputs.at("noise/" + name)[update];
    optimizer->apply(++update, rate, try_once);
  }
  for (const auto& [name, tensor] : optimizer->state()) values["state/" + name] = tensor;
  return values;
}

// Without inputs, what it takes of a GPU to encode and to decode an image of that side.
NamedTensors vae(const json& request, const NamedTensors& inputs) {
  const StoredComponent<VaeConfig> stored = open_vae(text_at(request, "path"));
  const VaeConfig config = request.value("small", false) ? small_vae(stored.config.kind) : stored.config;
  const auto weights = [&](at::Device device) {
    return Weights(
        "vae", request.value("small", false) ? fetch_random(1) : fetch_stored(stored.origin, stored.tensors),
        PrecisionPlan::uniform({"vae"}, Precision::fp32, ""), device);
  };
  const c10::NoGradGuard no_grad;
  if (!inputs.empty()) {
    const LatentMoments moments = load_vae_encoder(weights(at::kCPU), config)(inputs.at("pixels"));
    return {{"mean", moments.mean},
            {"variance", moments.variance},
            {"decoded", load_vae_decoder(weights(at::kCPU), config)(inputs.at("latents"))}};
  }
  const Weights shapes = weights(at::kMeta);
  const auto peak = [](const std::function<void()>& run) {
    const PassOutline pass = trace(at::kCUDA, TraceMode::inference, run);
    return at::tensor(pass.weights + peak_bytes(pass, {}, {}));
  };
  const std::int64_t side = request.at("side");
  const std::int64_t tile = request.value("tile", side) / config.pixels_per_latent();
  NamedTensors outputs;
  outputs["encoding"] =
      peak([&] { load_vae_encoder(shapes, config)(at::empty({1, 3, side, side}, at::kMeta)); });
  outputs["decoding"] = peak([&] {
    load_vae_decoder(shapes, config)(at::empty({1, config.latent_channels, tile, tile}, at::kMeta));
  });
  outputs["unused"] = at::tensor(std::ssize(stored.tensors) - std::ssize(shapes.given()));
  outputs["warnings"] = at::tensor(std::ssize(stored.warnings));
  return outputs;
}

// Exports what a LoRA starts as, which takes no step and so suits a model of the real size.
NamedTensors first_export(const json& request) {
  const std::unique_ptr<Job> job = open_lora_job(load_project(text_at(request, "project")).settings, {});
  const Adapter adapter = job->first_adapter(at::kCPU);
  RunPlan plan;
  plan.precision = job->precision_plan(job->settings.precision);
  export_lora(adapter.modules(), job->recipe(plan, adapter), job->settings.output, 0,
              text_at(request, "out"));
  return {{"modules", at::tensor(std::ssize(adapter.modules()))}};
}

NamedTensors answer(const json& request, const NamedTensors& inputs) {
  const std::string question = request.at("question");
  if (question == "tokens") return tokens(request);
  if (question == "families") {
    NamedTensors names;
    for (const FamilySpec& family : families()) names[family.name] = at::zeros({1});
    return names;
  }
  if (question == "vae") return vae(request, inputs);
  if (question == "sample") return sample(request, inputs);
  if (question == "descend") return descend(request, inputs);
  if (question == "first_export") return first_export(request);
  if (question == "draws") return draws(request);
  return forward_and_backward(request, inputs);
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) { return halftune::run_probe(argc, argv, halftune::answer); }
