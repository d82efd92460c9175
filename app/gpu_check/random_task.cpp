#include "app/gpu_check/random_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <numeric>

#include "base/seeds.h"
#include "nn/noise.h"
#include "parts/decoder.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

constexpr std::int64_t added_vectors = 4;
constexpr std::int64_t caption_tokens = 19;

RunPlan plan_of(const RandomModel& model, const Setup& setup) {
  const FamilySpec& family = family_named(model.family);
  RunPlan plan{.device = setup.device, .memory = setup.memory};
  plan.precision.rules["controlnet"] = {setup.precision};
  for (const ComponentSpec& component : family.components)
    plan.precision.rules[component.name] = {setup.precision};
  plan.precision.rules[family.components.front().name].quantisation = setup.quantisation;
  plan.precision.matmul = setup.matmul;
  return plan;
}

// A component that is tuned whole exists only in the adapter.
WeightSource weights_for(const RunPlan& plan, bool draws_on_device, const std::set<std::string>& tuned = {}) {
  return [=](const std::string& component) -> Weights {
    if (tuned.contains(component)) return {component, fetch_shapes(), plan.precision, plan.device};
    Weights::Fetch fetch = fetch_random(seed_of(component));
    if (!draws_on_device && !plan.device.is_meta()) {
      fetch = [draw = fetch](const std::string& name, const Shape& shape, at::TensorOptions options) {
        return draw(name, shape, options.device(at::kCPU)).to(options.device());
      };
    }
    return {component, fetch, plan.precision, plan.device, plan.memory.offloaded};
  };
}

TokenIds random_ids(std::int64_t count, std::int64_t below, std::uint64_t seed) {
  Random random(seed);
  TokenIds ids(count);
  for (std::int64_t& id : ids) id = static_cast<std::int64_t>(random.below(below));
  return ids;
}

bool runs_text_encoder(const TaskSpec& spec) {
  if (family_named(spec.model.family).trains_only_denoiser()) return false;
  return spec.adapts_all || spec.method == TaskKind::embedding;
}

// Of rank 16, with neither matrix zero, which would leave the other's gradient untested.
void add_modules(Adapter& adapter, const TaskSpec& spec, const NamedTensors& shapes) {
  const Targets targets{spec.adapts_all || !spec.model.images ? TargetPreset::all : TargetPreset::attention};
  for (const std::string& path :
       matching_modules(adaptable_modules(shapes), targets, family_named(spec.model.family))) {
    const bool meta = adapter.device().is_meta();
    adapter.add(path, lora_kind(),
                {shapes.at(path + ".weight").sizes().vec(), 16, 16,
                 meta ? at::Generator() : seeded_generator(seed_of(path))});
    for (const std::string& part : lora_kind().spec.scaled) {
      const at::Tensor& zeros = (*adapter.find(path))[part];
      if (!meta) zeros.detach().copy_(0.02 * normal_noise(zeros.sizes(), seed_of(path) + 1));
    }
  }
}

Adapter first_adapter(const TaskSpec& spec, at::Device device) {
  const RandomModel& model = spec.model;
  LoadedWeights loaded;
  const WeightSource weights = loaded.recording(random_weights(model, {at::kMeta}));
  if (!model.images) model.load(model.config, weights);
  if (model.images && spec.method != TaskKind::embedding) model.images->denoiser(weights, {});
  if (model.images && runs_text_encoder(spec)) model.images->text_encoder(weights);
  const NamedTensors shapes =
      spec.method == TaskKind::controlnet ? model.images->controlnet_shapes() : loaded.tensors();

  Adapter adapter(device);
  if (trains_adapter(spec.method)) {
    add_modules(adapter, spec, shapes);
  } else if (spec.method == TaskKind::embedding) {
    // A text encoder's first tensor is a table of embeddings.
    adapter.tune(concat("text_encoder.", added_tokens_name),
                 0.05 * normal_noise({added_vectors, shapes.begin()->second.size(1)}, 6));
  } else {
    const Weights::Fetch values = fetch_random(5);
    for (const auto& [name, shape] : shapes) {
      if (!stays_frozen(name)) adapter.tune(name, values(name, shape.sizes().vec(), at::kFloat));
    }
  }
  return adapter;
}

class RandomImageTask final : public RandomTask {
 public:
  RandomImageTask(const TaskSpec& spec, const Setup& setup)
      : RandomTask(plan_of(spec.model, setup), first_adapter(spec, setup.device), spec.buckets),
        spec_(spec),
        setup_(setup) {
    if (runs_text_encoder(spec)) return;
    cached_text_ =
        text_shapes(model_, random_weights(spec.model, {at::kMeta}), TokenIds(caption_tokens), at::kCPU);
    for (auto& [name, tensor] : cached_text_) tensor = normal_noise(tensor.sizes(), seed_of(name));
  }

  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    outputs();
  }

  NamedTensors outputs() const override {
    const c10::NoGradGuard no_grad;
    return {{"output", denoiser_->prediction(uploaded(batch_of(1), plan().device), {.adapter = &adapter()})}};
  }

 private:
  void load(LoadedWeights& loaded) override {
    denoiser_.emplace(
        model_,
        loaded.recording(weights_for(plan(), setup_.draws_weights_on_device, adapter().tuned_components())),
        adapter().tensors(), runs_text_encoder(spec_));
    if (!spec_.random_crop) return;
    // A run keeps its VAE in fp32.
    encode_ = model_.vae_encoder(random_weights(spec_.model, {plan().device}));
    pixels_ = normal_noise({1, 3, side(), side()}, 7).tanh();
  }

  std::int64_t side() const {
    return spec_.sizes.empty() ? spec_.model.size : spec_.sizes.front() * model_.pixels_per_latent;
  }

  at::Tensor latents_of(Size size, std::uint64_t seed) const {
    at::Tensor noise = normal_noise(model_.latent_shape(1, size), seed);
    if (!encode_) return noise;
    const c10::NoGradGuard no_grad;
    const auto [mean, variance] = encode_(uploaded(pixels_, plan().device));
    return mean + variance.sqrt() * uploaded(noise, plan().device);
  }

  BatchLoss model_loss(const Batch& batch, const Pass& pass) const override {
    return denoiser_->loss(batch, pass, LossKind::mse);
  }

  Batch batch_of(std::int64_t step) const override {
    std::uint64_t seed = step * 10;
    const std::int64_t stretch = (step % buckets() - buckets() / 2) * side() / 8;
    const Size size{side() + stretch, side() - stretch};
    TokenIds text = random_ids(caption_tokens, 1000, seed);
    Batch batch;
    batch.tensors = denoising_problem(*model_.noise, {}, latents_of(size, seed + 1),
                                      static_cast<double>(step * 137 % 1000), seed + 2, 0);
    seed += 2;
    batch.tensors.merge(model_.placement({3 * side(), 2 * side()}, {}, size));
    // To draw them anew would take the host longer than a GPU takes for the step.
    for (const auto& [name, tensor] : cached_text_) batch.tensors[name] = tensor.roll(step);
    if (spec_.method == TaskKind::controlnet)
      batch.tensors[control_name] = normal_noise({1, 3, size.height, size.width}, ++seed).sigmoid();
    if (spec_.method == TaskKind::embedding) std::iota(&text[2], &text[2 + added_vectors], first_added_id);
    if (runs_text_encoder(spec_)) batch.tensors.merge(model_.id_tensors({text}));
    return batch;
  }

  TaskSpec spec_;
  Setup setup_;
  const ImageModel& model_ = *spec_.model.images;
  Condition cached_text_;
  std::optional<Denoiser> denoiser_;
  EncodeImage encode_;
  at::Tensor pixels_;
};

class RandomTextTask final : public RandomTask {
 public:
  RandomTextTask(const TaskSpec& spec, const Setup& setup)
      : RandomTask(plan_of(spec.model, setup), first_adapter(spec, setup.device)),
        spec_(spec),
        setup_(setup) {
    if (spec_.sizes.empty()) spec_.sizes = {spec.model.size};
  }

  void preview(const NamedTensors& /*values*/, std::int64_t /*step*/, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    write(8, [](std::int64_t) { return true; });
  }

  void write(std::int64_t tokens, const std::function<bool(std::int64_t)>& take) const override {
    generate(*model_, {.adapter = &adapter()}, {1, 2, 3},
             {.max_tokens = tokens, .temperature = 1, .known_ids = spec_.model.config.vocabulary}, take);
  }

  NamedTensors outputs() const override {
    const c10::NoGradGuard no_grad;
    const Pass pass{.adapter = &adapter()};
    const at::Tensor ids = batch_of(1).tensors.at("ids").slice(0, 0, tokens());
    // As one text: half of the tokens at once, and then a few at a time.
    KeyValueCache cache;
    std::vector<at::Tensor> rows;
    for (const std::int64_t count : {ids.numel() / 2, std::int64_t{1}, std::int64_t{3}, std::int64_t{1}}) {
      rows.push_back(model_->next_logits(ids.narrow(0, cache.length, count), cache, pass));
    }
    return {{"logits", model_->logits(model_->states({ids, spec_.sizes}, pass), pass)},
            {"cached logits", at::stack(rows)}};
  }

 private:
  std::int64_t tokens() const override { return std::reduce(spec_.sizes.begin(), spec_.sizes.end()); }

  void load(LoadedWeights& loaded) override {
    model_.reset();
    model_ = spec_.model.load(spec_.model.config,
                              loaded.recording(weights_for(plan(), setup_.draws_weights_on_device)));
  }

  BatchLoss model_loss(const Batch& batch, const Pass& pass) const override {
    if (spec_.method == TaskKind::dpo) return preference_loss(*model_, batch, pass, TrainSettings().dpo_beta);
    return next_token_loss(*model_, batch, pass);
  }

  Batch batch_of(std::int64_t step) const override {
    TextProblems problems{random_ids(tokens(), spec_.model.config.vocabulary, step), spec_.sizes,
                          std::vector<std::int64_t>(tokens() - 1),
                          std::vector<std::uint64_t>(spec_.sizes.size())};
    std::iota(problems.places.begin(), problems.places.end(), 0);
    std::iota(problems.dropout_seeds.begin(), problems.dropout_seeds.end(), step);
    std::optional<TextShape> padded;
    if (const std::int64_t room = TextShape::rounded(tokens()); pads_texts(plan().device))
      padded = {room, room, std::ssize(spec_.sizes),
                std::max(std::ranges::max(spec_.sizes), room - tokens())};
    Batch batch =
        next_token_batch(spec_.model.config, std::move(problems), padded, spec_.adapts_all ? 0.1 : 0);
    if (model_) add_host_rows(batch, *model_);
    if (spec_.method != TaskKind::dpo) return batch;
    std::vector<std::int64_t> targets = spec_.sizes;
    --targets.back();
    return as_pairs(std::move(batch), targets, {}, std::ssize(targets));
  }

  TaskSpec spec_;
  Setup setup_;
  std::unique_ptr<LanguageModel> model_;
};

std::unique_ptr<RandomTask> make_task(const TaskSpec& spec, const Setup& setup) {
  if (spec.model.images) return std::make_unique<RandomImageTask>(spec, setup);
  return std::make_unique<RandomTextTask>(spec, setup);
}

}  // namespace

PartInputs RandomTask::inputs(const PartRequest& request, Channel& /*channel*/) {
  const Batch batch = batch_of(request.step);
  return {.batches = {batch},
          .divisor = at::scalar_tensor(std::max<std::int64_t>(tokens(), 1), at::kFloat),
          .tokens = tokens()};
}

BatchLoss RandomTask::batch_loss(const Batch& batch, const Pass& pass) const {
  ++passes_;
  return model_loss(batch, pass);
}

void RandomTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t /*step*/) const {
  const NamedTensors tensors = on_host(values);
  write_safetensors(path, {stored_view_of(tensors)});
}

StepOptions RandomTask::usual_step() const {
  const auto is_fp16 = [](const auto& entry) { return entry.second.storage == Precision::fp16; };
  const bool tunes_layers = std::ranges::any_of(
      adapter().tuned(), [](const auto& entry) { return !entry.first.ends_with(added_tokens_name); });
  // Runs are compared step for step, so the scale starts where it would settle, and no step is skipped.
  return {.schedule = {.peak = tunes_layers ? 1e-5 : 1e-4},
          .optimizer = {.weight_decay = 0.01},
          .clip_norm = 1,
          .scaler = {.enabled = std::ranges::any_of(plan().precision.rules, is_fp16), .scale = 0x1p14}};
}

std::unique_ptr<RandomTask> TaskSpec::prepared(const Setup& setup) const {
  Channel channel;
  std::unique_ptr<RandomTask> task = make_task(*this, setup);
  task->prepare(channel);
  return task;
}

RunCosts TaskSpec::costs(Setup setup) const {
  const at::Device device = std::exchange(setup.device, at::kMeta);
  setup.memory = {};
  const std::unique_ptr<RandomTask> task = make_task(*this, setup);
  RunCosts costs{.device = device,
                 .held = training_bytes(task->adapter().tensors(), task->usual_step().optimizer.kind,
                                        /*averaged=*/false, device)};
  Channel channel;
  const PartInputs inputs = task->inputs({.step = 1}, channel);
  costs.step = trace(device, TraceMode::training, [&] {
    task->prepare(channel);
    task->loss({.step = 1}, inputs);
  });
  return costs;
}

WeightSource random_weights(const RandomModel& model, const Setup& setup) {
  return weights_for(plan_of(model, setup), setup.draws_weights_on_device);
}

std::vector<RandomModel> random_models(bool full_size) {
  std::vector<RandomModel> models = all_random_models();
  std::erase_if(models, [&](const RandomModel& model) { return (model.size > 0) != full_size; });
  return models;
}

TaskSpec lora_on(const RandomModel& model) {
  TaskSpec spec{model.name, model};
  if (model.size == 0) spec.sizes = {model.images ? 16 : 128};
  return spec;
}

}  // namespace halftune
