#include "families/flow/stored.h"

#include "families/flow/files/survey.h"
#include "text/prompt_tokenizers.h"

namespace halftune::flow {
namespace {

// A pipeline that also reads images keeps it in its processor.
fs::path tokenizer_folder(const fs::path& model) {
  if (model.empty()) return {};
  return fs::exists(model / "tokenizer") ? model / "tokenizer" : model / "processor";
}

}  // namespace

Stored::Stored(const OpenRequest& request, MakeModel make_model)
    : description_(*request.family.flow),
      folder_(request.files.file ? fs::path() : request.files.path),
      transformer_(open_transformer(request.family, request.files)),
      text_encoder_(open_text_companion(request.family, request.files, request.settings.text_encoder,
                                        transformer_.config)),
      vae_(open_vae_companion(request.family, request.files, request.settings.vae)),
      tokenizer_(prompt_tokenizer(PromptVocabulary::qwen, tokenizer_folder(folder_))) {
  path = request.name;
  unused = transformer_.stray_names;
  longest_text = description_.prompt.longest;
  summary =
      summary_of(request.family, variant_of(request.family, transformer_,
                                            {.name = path, .variant = request.settings.variant}, warnings));
  if (request.is_of_run && request.files.file && request.settings.text_encoder.empty())
    take_text_encoder_of_run(request);
  require_vocabulary(tokenizer_, text_encoder_.config.vocabulary, text_encoder_.origin);

  for (const auto* own : {&transformer_.warnings, &text_encoder_.warnings, &vae_.warnings})
    std::ranges::copy(*own, std::back_inserter(warnings));
  Parts parts{request.family.flow, transformer_.config, text_encoder_.config, vae_.config};
  parts.schedule =
      schedule_of(description_, request.files, summary.variant.value_or(Variant::base), warnings);
  parts.dropped_tokens = std::ssize(tokenizer_.encode(description_.prompt.dropped).ids);
  parts.pad_id = pad_id();
  networks_ = make_model(parts);

  components = components_with(text_encoder_);
  for (const ModelComponent& part : components)
    summary.parts.push_back(part_of(part.name, part.origin, *part.tensors));
  for (const auto& [name, tensor] : transformer_.spare) spare[concat(transformer_name, ".", name)] = tensor;
}

std::vector<ModelComponent> Stored::components_with(
    const StoredComponent<LanguageConfig>& text_encoder) const {
  const LanguageConfig& text = text_encoder.config;
  const std::string text_options =
      concat(summary.family, " ", join(transformer_.config.taps, " "), " ", pad_id(), " ", std::hexfloat,
             text.first_attention().rope.theta, " ", text.norm_epsilon);
  std::vector<ModelComponent> all = {
      {transformer_name, ComponentKind::denoiser, transformer_.origin, &transformer_.tensors},
      {"vae", ComponentKind::vae, vae_.origin, &vae_.tensors, vae_.config.options()},
      {"text_encoder", ComponentKind::text_encoder, text_encoder.origin, &text_encoder.tensors,
       text_options}};
  if (!transformer_.conditioner.empty()) {
    all.push_back({conditioner_name, ComponentKind::text_encoder,
                   folder_.empty() ? transformer_.origin : folder_ / conditioner_name,
                   &transformer_.conditioner});
  }
  return all;
}

// The one that a run found may since have been joined by one that is found first.
void Stored::take_text_encoder_of_run(const OpenRequest& request) {
  if (request.is_of_run(summary, components_with(text_encoder_))) return;
  for (const fs::path& file : possible_text_encoders(request.files.path)) {
    try {
      auto other = open_text_companion(request.family, request.files, file, transformer_.config);
      if (!request.is_of_run(summary, components_with(other))) continue;
      text_encoder_ = std::move(other);
      return;
    } catch (const InputError&) {
      continue;
    }
  }
}

void Stored::require_vocabulary(const Tokenizer& tokenizer, std::int64_t rows, const fs::path& origin) const {
  if (tokenizer.size() <= rows) return;
  throw InputError(origin.string(), ": knows ", rows, " tokens, and the tokenizer has ", tokenizer.size(),
                   ". Use ", description_.text_encoder.file.title, " with its own tokenizer.");
}

TokenIds Stored::whole_prompt(std::string_view text) const {
  const PromptTemplate& prompt = description_.prompt;
  const Encoding encoded = tokenizer_.encode(
      concat(prompt.dropped, prompt.before, text.empty() ? prompt.when_empty : text, prompt.after));
  return {encoded.ids.begin(), encoded.ids.end()};
}

TokenIds Stored::tokenize(std::string_view text) const {
  TokenIds ids = whole_prompt(text);
  const std::int64_t excess = std::ssize(ids) - networks_->parts.dropped_tokens - longest_text;
  if (longest_text == 0 || excess <= 0) return ids;
  const PromptTemplate& prompt = description_.prompt;
  const auto end = ids.end() - (prompt.keeps_ending ? std::ssize(tokenizer_.encode(prompt.after).ids) : 0);
  ids.erase(end - excess, end);
  return ids;
}

bool Stored::is_cut(std::string_view text) const {
  return longest_text > 0 && std::ssize(whole_prompt(text)) - networks_->parts.dropped_tokens > longest_text;
}

}  // namespace halftune::flow
