#pragma once

#include <set>

#include "adapters/adapter.h"
#include "adapters/peft_adapter.h"
#include "families/stored_model.h"
#include "run/engine.h"
#include "text/chat_format.h"

namespace halftune {

inline constexpr const char* embeddings_module = "model.embed_tokens";
inline constexpr const char* head_module = "lm_head";

// A language model and its tokenizer, opened and checked, with no weights loaded.
struct TextModel {
  explicit TextModel(const ModelSettings& settings, std::optional<ModelTemplate> of_adapter = {},
                     std::string day = local_day());
  TextModel(const TextModel&) = delete;
  TextModel& operator=(const TextModel&) = delete;

  WeightSource weights(const PrecisionPlan& precision, at::Device device, const BlockSet& offloaded = {},
                       ShareExchange* exchange = nullptr) const;
  // For a model that is tuned whole. Its own weights stay in their file.
  WeightSource weights_in_place(const PrecisionPlan& precision, at::Device device) const;
  std::unique_ptr<LanguageModel> load(const WeightSource& source) const {
    return opened.load(stored.config, source);
  }

  // Throws InputError for an override that names no module.
  PrecisionPlan plan_precision(const PrecisionSettings& settings) const;

  // The linear layers, but for the head.
  std::vector<std::string> adaptable_modules() const;

  // A tied head is the embeddings. Throws InputError for a name that the model lacks.
  const StoredTensor& stored_tensor(const std::string& path) const;

  // All that a PEFT adapter does to the model, by plain names, and so to what is passed over too. Throws
  // InputError unless it, and any tokenizer in its folder, fits.
  struct Changes {
    Adapter lora;
    TensorTable replacements;  // its copies of the model's tensors, where they differ
  };
  Changes changes_from(const PeftAdapter& stored_adapter, at::Device device) const;

  // The same, for one that is to be run or trained, and without what is passed over. Throws InputError if it
  // replaces tensors, or has more than a LoRA on the embeddings or the head.
  Adapter adapter_from(const PeftAdapter& stored_adapter, at::Device device) const;

  // For a run that continues it, if the result will lack something that it had learned.
  std::vector<std::string> warnings_of(const PeftAdapter& stored_adapter) const;

  // The chosen one, or else that which the adapter learned, or else the model's own.
  std::optional<ChatFormat> chat_format() const;

  // The source of one of the first two, which must travel with an adapter. It need not run.
  std::optional<std::string> other_template() const;

  // At which the model's files say that a text ends.
  std::set<std::int64_t> stop_ids() const;

  // The token that ends a turn of the chat, if it is none of those.
  std::optional<TokenId> foreign_end_of_turn() const;

  bool has_thinking_switch() const;

  // Of its weights' files. That of a full fine-tune says how it was trained.
  Metadata metadata() const;
  std::string fingerprint() const;
  ModelSummary summary() const;
  std::vector<std::string> warnings() const;

  fs::path name;  // as the user gave it
  std::optional<ChatTemplate> chosen_template;
  std::optional<ModelTemplate> adapter_template;
  std::string chat_day;          // as ChatFormat::day
  std::optional<bool> thinking;  // as ChatFormat::thinking
  ModelFiles files;
  const FamilySpec& family;
  OpenLanguageModel opened;
  const StoredLanguageModel& stored = opened.stored;
  Tokenizer tokenizer;
  NamedTensors shapes;
  std::vector<std::string> unused;  // of its tensors
};

// The format in which a prompt is asked as a question. Unset if the model is to go on with it instead.
// Throws InputError if a question is demanded of a model with no template.
std::optional<ChatFormat> prompt_format(const TextModel& model, Switch chat, bool chat_by_default);

// From a prompt to the text that a model writes after it.
struct Writer {
  const TextModel& model;
  const LanguageModel& loaded;
  const std::optional<ChatFormat>& format;
  PreviewSettings settings;
  std::string system;  // empty: the template's own, if it has one

  // Throws InputError, RunError or Interrupted.
  std::string write(const std::string& prompt, const Pass& pass, Channel& channel) const;
};

}  // namespace halftune
