#include "tasks/images/embedding_job.h"

#include <ATen/ATen.h>

#include "formats/model_layouts.h"
#include "project/project.h"
#include "run/output_folder.h"
#include "tasks/images/embedding_export.h"
#include "tasks/unused_tensors.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

std::string vectors_name(std::size_t encoder) {
  return concat(text_encoder_name(encoder), ".", clip_added_tokens);
}

std::string first_trigger(const Settings& settings) {
  return settings.datasets.empty() ? "" : std::string(trim(settings.datasets.front().trigger));
}

NewWord new_word(const Settings& settings) {
  NewWord word{embedding_token(settings), settings.embedding.vectors};
  // A resume must do without the file that the run started from.
  const OutputFolder output = output_folder(settings, Medium::images);
  for (const std::int64_t step : output.checkpoint_steps()) {
    const TensorTable trained = peek_at_trainables(output.checkpoint(step));
    if (!trained.contains(vectors_name(0)) || trained.at(vectors_name(0)).shape.empty()) continue;
    word.vectors = trained.at(vectors_name(0)).shape.front();
    return word;
  }
  if (const fs::path& start = settings.adapter.init_from; !start.empty()) {
    word.vectors = read_embedding(start).vectors.front().shape.front();
  }
  return word;
}

// A caption without the word would teach nothing.
Settings with_word_in_triggers(Settings settings, const NewWord& word) {
  const CaptionTokenizer tokenizer(word);
  for (DatasetSettings& dataset : settings.datasets) {
    if (!tokenizer.mentions_word(dataset.trigger))
      dataset.trigger = std::string(trim(concat(word.token, " ", dataset.trigger)));
  }
  return settings;
}

TokenIds start_tokens(const Settings& settings, const CaptionTokenizer& tokenizer) {
  const ClipTokenizer plain;
  TokenIds tokens = plain.encode(settings.embedding.start_word);
  if (tokens.empty()) {
    tokens = tokenizer.encode(replace_all(first_trigger(settings), ",", " "));
    std::erase_if(tokens, [](std::int64_t id) { return id >= clip_first_added_id; });
  }
  return tokens.empty() ? plain.encode("thing") : tokens;
}

}  // namespace

EmbeddingJob::EmbeddingJob(const Settings& project_settings, const std::stop_token& stop)
    : EmbeddingJob(project_settings, new_word(project_settings), stop) {}

EmbeddingJob::EmbeddingJob(const Settings& project_settings, const NewWord& word, const std::stop_token& stop)
    : ImageJob(with_word_in_triggers(project_settings, word), stop, word) {}

Adapter EmbeddingJob::first_adapter(at::Device device) const {
  Adapter adapter(device);
  if (const fs::path& start = settings.adapter.init_from; !start.empty()) {
    const StoredEmbedding stored = read_embedding(start, model);
    blaming(start, [&] { add_embedding(adapter, stored); });
    return adapter;
  }
  // A start of several tokens gives its vectors in turn.
  const TokenIds start = start_tokens(settings, tokenizer);
  TokenIds rows;
  for (std::int64_t vector = 0; vector < tokenizer.word().vectors; ++vector)
    rows.push_back(start[vector % start.size()]);
  for (std::size_t index = 0; index < model.text_encoders.size(); ++index) {
    const at::Tensor table =
        view_of(model.text_encoders[index].tensors.at("text_model.embeddings.token_embedding.weight"));
    blaming(model.path, [&] { adapter.tune(vectors_name(index), table.index_select(0, at::tensor(rows))); });
  }
  return adapter;
}

ExportRecipe EmbeddingJob::recipe(const RunPlan& /*plan*/, const Adapter& /*adapter*/) const {
  return embedding_recipe(tokenizer.word().token, model);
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
  const std::int64_t tokens = std::ssize(start_tokens(settings, tokenizer));
  if (!settings.embedding.start_word.empty() && settings.adapter.init_from.empty() && tokens > word.vectors) {
    warnings.push_back(concat("embedding.start_word is ", tokens, " tokens long, and only the first ",
                              word.vectors,
                              " will be used. Raise embedding.vectors, or choose a shorter word."));
  }
  return warnings;
}

void add_embedding(Adapter& adapter, const StoredEmbedding& embedding) {
  for (std::size_t index = 0; index < embedding.vectors.size(); ++index)
    adapter.tune(vectors_name(index), view_of(embedding.vectors[index]));
}

}  // namespace halftune
