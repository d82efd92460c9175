#include <ATen/ATen.h>

#include "project/consistency.h"
#include "run/output_folder.h"
#include "tasks/images/methods.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

std::string vectors_name(const ModelComponent& encoder) {
  return concat(encoder.name, ".", added_tokens_name);
}

std::string first_trigger(const Settings& settings) {
  return settings.datasets.empty() ? "" : std::string(trim(settings.datasets.front().trigger));
}

NewWord new_word(const Settings& settings) {
  NewWord word{embedding_token(settings), settings.embedding.vectors};
  // A resume must do without the file that the run started from.
  const OutputFolder output = output_folder(settings, Medium::images);
  for (const std::int64_t step : output.checkpoint_steps()) {
    for (const auto& [name, tensor] : peek_at_trainables(output.checkpoint(step))) {
      if (name.ends_with(added_tokens_name) && !tensor.shape.empty())
        return {word.token, tensor.shape.front()};
    }
  }
  if (const fs::path& start = settings.adapter.init_from; !start.empty()) {
    word.vectors = read_embedding(start).vectors.front().shape.front();
  }
  return word;
}

TokenIds start_tokens(const ImageJob& job) {
  TokenIds tokens = job.model.tokenize(job.settings.embedding.start_word);
  if (tokens.empty()) {
    tokens = job.tokenizer.encode(replace_all(first_trigger(job.settings), ",", " "));
    std::erase_if(tokens, [](std::int64_t id) { return id >= first_added_id; });
  }
  return tokens.empty() ? job.model.tokenize("thing") : tokens;
}

// Textual inversion: the vectors of one new word, in each text encoder.
class EmbeddingJob final : public ImageJob {
 public:
  EmbeddingJob(const Settings& project_settings, const std::stop_token& stop)
      : ImageJob(project_settings, stop, new_word(project_settings)) {}

  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  std::vector<std::string> method_warnings() const override;

  std::vector<ModelComponent> encoders_ = components_of(model, ComponentKind::text_encoder);
};

Adapter EmbeddingJob::first_adapter(at::Device device) const {
  Adapter adapter(device);
  if (const fs::path& start = settings.adapter.init_from; !start.empty()) {
    load_embedding(start, model, adapter);
    return adapter;
  }
  // A start of several tokens gives its vectors in turn.
  const TokenIds start = start_tokens(*this);
  TokenIds rows;
  for (std::int64_t vector = 0; vector < tokenizer.word().vectors; ++vector)
    rows.push_back(start[vector % start.size()]);
  for (const ModelComponent& encoder : encoders_) {
    const at::Tensor table = view_of(encoder.tensors->at(encoder.token_table));
    blaming(model.path,
            [&] { adapter.tune(vectors_name(encoder), table.index_select(0, at::tensor(rows))); });
  }
  return adapter;
}

ExportRecipe EmbeddingJob::recipe(const RunPlan& /*plan*/, const Adapter& /*adapter*/) const {
  ExportRecipe recipe{.metadata = model.metadata(TaskKind::embedding)};
  recipe.metadata[embedding_token_key] = recipe.metadata["modelspec.trigger_phrase"] = tokenizer.word().token;
  const std::vector<std::string> names = embedding_tensor_names(encoders_.size());
  for (std::size_t index = 0; index < names.size(); ++index)
    recipe.kohya_names[vectors_name(encoders_[index])] = names[index];
  return recipe;
}

void EmbeddingJob::require_changed(const Adapter& adapter) const {
  if (!settings.adapter.init_from.empty()) return;
  const at::ScalarType dtype = dtype_of(settings.output.dtype);
  const Adapter first = first_adapter(at::kCPU);
  for (const auto& [name, vectors] : first.tuned()) {
    if (!adapter.tuned().at(name).to(at::kCPU, dtype).equal(vectors.to(dtype))) return;
  }
  throw unchanged_error("The embedding is still the word that it started from", settings.output.dtype);
}

std::vector<std::string> EmbeddingJob::method_warnings() const {
  std::vector<std::string> warnings;
  if (const fs::path& start = settings.adapter.init_from; fs::exists(start)) {
    warnings = unused_tensor_warnings(start, read_embedding(start).unused);
  }
  const NewWord& word = tokenizer.word();
  const auto mentions = [&](const std::string& prompt) { return tokenizer.mentions_word(prompt); };
  if (settings.preview.every > 0 && std::ranges::none_of(preview_prompts(), mentions)) {
    warnings.push_back(concat("preview.prompts: none has the new word, ", word.token,
                              ", so previews will not change. Add it."));
  }
  const std::int64_t tokens = std::ssize(start_tokens(*this));
  if (!settings.embedding.start_word.empty() && settings.adapter.init_from.empty() && tokens > word.vectors) {
    warnings.push_back(concat("embedding.start_word is ", tokens, " tokens long, and only the first ",
                              word.vectors,
                              " will be used. Raise embedding.vectors, or choose a shorter word."));
  }
  return warnings;
}

}  // namespace

std::unique_ptr<Job> open_embedding_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<EmbeddingJob>(settings, stop);
}

StoredEmbedding load_embedding(const fs::path& path, const StoredImageModel& model, Adapter& adapter) {
  const std::vector<ModelComponent> encoders = components_of(model, ComponentKind::text_encoder);
  std::vector<std::int64_t> widths(encoders.size());
  std::ranges::transform(encoders, widths.begin(), [](const ModelComponent& encoder) {
    return encoder.tensors->at(encoder.token_table).shape.back();
  });
  StoredEmbedding embedding = read_embedding(path, widths, model.summary.title);
  for (std::size_t index = 0; index < encoders.size(); ++index)
    blaming(path, [&] { adapter.tune(vectors_name(encoders[index]), view_of(embedding.vectors[index])); });
  return embedding;
}

void export_embedding(const TrainedResult& result, const fs::path& path) {
  PlannedTensors tensors;
  for (const auto& [source, name] : result.recipe.kohya_names)
    tensors[name] = planned(result.values.at(source), result.output.dtype);
  Metadata metadata = result.recipe.metadata;
  metadata.merge(result_metadata(result.output, result.step));
  write_planned(path, tensors, metadata);
}

}  // namespace halftune
