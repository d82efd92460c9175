#include "tasks/text/text_job.h"

#include "base/hash.h"
#include "parts/decoder.h"
#include "project/consistency.h"
#include "project/schema.h"
#include "tasks/module_choice.h"
#include "tasks/text/model_folder.h"
#include "tasks/text/next_token_task.h"
#include "tasks/text/preference_task.h"
#include "tasks/text/text_export.h"
#include "tasks/text/text_model.h"
#include "tasks/text/trained_system.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

constexpr const char* chat_day_key = "chat_day";

// A resume must do without the adapter that the run started from, so checkpoints keep its template.
std::optional<ModelTemplate> inherited_template(const Settings& settings) {
  const fs::path& start = settings.adapter.init_from;
  if (start.empty() || settings.task == TaskKind::full) return std::nullopt;
  if (fs::exists(start)) return read_model_template(peft_folder_of(start));
  const auto checkpoint = newest_checkpoint(output_folder(settings, Medium::text), [](const std::string&) {});
  if (!checkpoint) return std::nullopt;
  const ExportRecipe recipe = record_from(checkpoint->run).task;
  if (!recipe.metadata.contains(template_key)) return std::nullopt;
  return ModelTemplate{.file = start, .source = recipe.metadata.at(template_key)};
}

// A template may tell the date, and a run must read the same on each of its days. A checkpoint that names no
// day is of a run whose template had no clock.
std::string chat_day_of_run(const Settings& settings) {
  const OutputFolder output = output_folder(settings, Medium::text);
  for (const std::int64_t step : output.checkpoint_steps()) {
    const nlohmann::json run = peek_at_run(output.checkpoint(step));
    const nlohmann::json::json_pointer place("/task/metadata");
    if (run.contains(place) && run[place].is_object()) return run[place].value(chat_day_key, "");
  }
  return local_day();
}

// Of the settings that only one sort of data heeds.
void warn_of_idle_keys(const Settings& settings, const Corpus& corpus, std::vector<std::string>& warnings) {
  for (std::size_t index = 0; index < settings.datasets.size(); ++index) {
    const auto holds = [&](bool chats) {
      return std::ranges::any_of(corpus.examples, [&](const TextExample& example) {
        return example.source == index && example.is_chat == chats;
      });
    };
    const auto needs = [&](const char* key, bool met, const char* need) {
      if (!find_setting(key)->applies_to(settings.task)) return;
      if (const auto warning = idle_key_warning(settings, key, index, need); warning && !met)
        warnings.push_back(*warning);
    };
    for (const char* key : {"dataset.overlap", "dataset.prefix", "dataset.end_of_text"})
      needs(key, holds(false), "plain text");
    for (const char* key : {"dataset.loss_on", "dataset.system"}) needs(key, holds(true), "conversations");
    needs("dataset.exclude", fs::is_directory(settings.datasets[index].path), "a folder");
  }
}

// In the part of the text from that byte on.
std::vector<CheckedMessage> messages_from(std::size_t first, const TextExample& example,
                                          const ShownText& shown) {
  std::vector<CheckedMessage> messages;
  for (std::size_t index = 0; index < shown.messages.size(); ++index) {
    const auto [begin, end] = shown.messages[index];
    if (end > first)
      messages.push_back({example.messages[index].role, std::max(begin, first) - first, end - first});
  }
  return messages;
}

}  // namespace

TextJob::TextJob(Settings project_settings, const std::stop_token& stop)
    : Job(std::move(project_settings), Medium::text),
      model(settings.model, inherited_template(settings), chat_day_of_run(settings)),
      guard({&model.stored.tensors}),
      examples(settings, model, stop),
      preview_format(prompt_format(model, settings.preview.chat, examples.has_chats())) {
  follow_model(model.summary());
  if (preview_format && !preview_format->thinking) preview_format->thinking = examples.usual_thinking();
  const OutputFolder output = output_folder(settings, medium);
  if (output.format == ExportFormat::peft) require_free_for_peft(output.final_export());
}

Fingerprints TextJob::fingerprints() const {
  const Corpus& corpus = examples.corpus();
  Hasher data;
  data.add(fingerprint(corpus.examples)).add(concat(batches().steps_per_epoch()));
  Fingerprints prints{.model = model.fingerprint(),
                      .data = data.hex(),
                      .validation = fingerprint(corpus.held_out),
                      .scaled = has_scales(model.stored.tensors)};
  for (const CorpusFile& file : corpus.files) {
    prints.data_entries.push_back({file.name, file.content_hash.substr(0, DataEntry::digits), ""});
  }
  return prints;
}

TensorTable TextJob::tuned_tensors() const {
  if (!tunes_whole_model()) return {};
  TensorTable tuned;
  for (const auto& [path, shape] : model.shapes) {
    if (!stays_frozen(path)) tuned[path] = model.stored.tensors.at(path);
  }
  return tuned;
}

std::int64_t TextJob::export_bytes(const Adapter& adapter) const {
  if (!tunes_whole_model()) return Job::export_bytes(adapter);
  return planned_bytes(plan_language_model(model, settings.output.dtype));
}

Adapter TextJob::first_adapter(at::Device device) const {
  if (tunes_whole_model()) {
    Adapter whole(device);
    tune_stored(whole, tuned_tensors(), model.name);
    return whole;
  }
  const AdapterSettings& wanted = settings.adapter;
  Adapter adapter = wanted.init_from.empty() ? Adapter(device)
                                             : model.adapter_from(read_peft_folder(wanted.init_from), device);
  std::vector<std::string> modules = model.adaptable_modules();
  // Neither a preset nor a bare * takes these two.
  for (const std::string module : {embeddings_module, head_module}) {
    const std::string name = split(module, '.').back();
    const auto names_it = [&](const std::string& pattern) { return pattern.find(name) != std::string::npos; };
    if (std::ranges::none_of(wanted.targets.patterns.value_or(std::vector<std::string>()), names_it))
      continue;
    if (wanted.kind != AdapterType::lora) {
      throw InputError("adapter.targets: ", name, " can be adapted only by a LoRA. Remove it, or set ",
                       "adapter.kind to lora.");
    }
    modules.push_back(module);
  }
  modules = matching_modules(std::move(modules), wanted.targets, model.family);
  const auto weight_of = [&](const std::string& path) -> const StoredTensor& {
    return model.stored_tensor(path + ".weight");
  };
  add_new_modules(adapter, modules, {Medium::text, weight_of, embeddings_module}, settings);
  require_exportable(adapter.modules(), settings.output.format_for(medium, settings.task),
                     model.stored.config.tied_embeddings);
  return adapter;
}

ExportRecipe TextJob::recipe(const RunPlan& /*plan*/, const Adapter& adapter) const {
  ExportRecipe recipe = text_recipe(model, adapter, examples.has_chats());
  recipe.metadata[chat_day_key] = model.chat_day;
  if (const auto thinking = examples.usual_thinking())
    recipe.metadata[thinking_key] = *thinking ? "on" : "off";
  if (const std::string system = examples.only_system(); !system.empty())
    recipe.metadata[system_key] = system;
  return recipe;
}

std::unique_ptr<Task> TextJob::task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const {
  if (settings.task == TaskKind::dpo)
    return std::make_unique<PreferenceTask>(*this, plan, std::move(adapter), std::move(recipe));
  return std::make_unique<NextTokenTask>(*this, plan, std::move(adapter), std::move(recipe));
}

std::int64_t TextJob::preview_bytes() const {
  constexpr std::int64_t smallest_file = 4096;
  constexpr std::int64_t bytes_of_a_long_token = 16;
  return smallest_file + 2 * settings.preview.max_tokens * bytes_of_a_long_token;
}

std::vector<std::string> TextJob::own_warnings() const {
  std::vector<std::string> all = model.warnings();
  std::ranges::copy(examples.corpus().warnings, std::back_inserter(all));
  warn_of_idle_keys(settings, examples.corpus(), all);
  // A resume does without it.
  if (std::error_code gone; fs::exists(settings.adapter.init_from, gone))
    std::ranges::copy(model.warnings_of(read_peft_folder(settings.adapter.init_from)),
                      std::back_inserter(all));
  if (const std::int64_t context = model.stored.config.context_length; examples.sequence_length() > context) {
    all.push_back(
        concat("train.sequence_length is above the ", context, " tokens that the model was made for."));
  }
  return all;
}

std::vector<std::string> TextJob::preview_prompts() const {
  const auto& prompts = settings.preview.prompts;
  return prompts.empty() ? std::vector{examples.corpus().examples.front().prompt} : prompts;
}

void TextJob::describe(CheckReport& report) const {
  const Corpus& corpus = examples.corpus();
  report.model = model.summary();
  report.sequence_length = examples.sequence_length();
  for (const bool held_out : {false, true}) {
    for (const TextExample& example : held_out ? corpus.held_out : corpus.examples) {
      ShownText shown = show_example(example, model.tokenizer);
      if (settings.task == TaskKind::dpo && example.shares_record) {
        CheckedText& pair = report.texts.back();
        const std::size_t first = shown.trained.empty() ? shown.text.size() : shown.trained.front().begin;
        pair.rejected = shown.text.substr(first);
        pair.rejected_messages = messages_from(first, example, shown);
        pair.tokens += std::ssize(example.ids);
        pair.trained_tokens += trained_count(example);
        continue;
      }
      CheckedText& text = report.texts.emplace_back(
          CheckedText{.path = corpus.files[example.file].path,
                      .line = example.line,
                      .text = std::move(shown.text),
                      .tokens = std::ssize(example.ids),
                      .trained_tokens = trained_count(example),
                      .prompt = example.prompt,
                      .repeats = settings.datasets[example.source].repeats.value_or(1),
                      .held_out = held_out});
      if (example.is_chat) text.system = example.system;
      text.messages = messages_from(0, example, shown);
      for (const ByteRange& range : shown.trained) text.trained.emplace_back(range.begin, range.end);
    }
  }
}

}  // namespace halftune
