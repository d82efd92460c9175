#include "families/flow/stored.h"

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
  require_vocabulary(tokenizer_, text_encoder_.config.vocabulary, text_encoder_.origin);
  path = request.name;
  unused = transformer_.stray_names;
  longest_text = description_.prompt.longest;

  std::optional<Variant> variant = transformer_.variant;
  if (const auto known = description_.hub_ids.find(path.string()); known != description_.hub_ids.end())
    variant = known->second;
  // A project that is pointed at another model may still have the earlier one's setting.
  if (variant == Variant::distilled && request.settings.variant == Variant::base) {
    warnings.push_back(concat(
        path.string(), ": is a distilled model by its own account, so the variant \"base\" is ignored."));
  } else if (request.settings.variant && request.family.distilled_sampling) {
    variant = request.settings.variant;
  }
  summary = summary_of(request.family, variant);

  for (const auto* own : {&transformer_.warnings, &text_encoder_.warnings, &vae_.warnings})
    std::ranges::copy(*own, std::back_inserter(warnings));
  Parts parts{request.family.flow, transformer_.config, text_encoder_.config, vae_.config};
  parts.schedule = schedule_of(description_, request.files, variant.value_or(Variant::base), warnings);
  parts.dropped_tokens = std::ssize(tokenizer_.encode(description_.prompt.dropped).ids);
  parts.pad_id = tokenizer_.added_token("<|endoftext|>").value_or(0);
  networks_ = make_model(parts);

  const LanguageConfig& text = text_encoder_.config;
  const std::string text_options =
      concat(request.family.name, " ", join(transformer_.config.taps, " "), " ", parts.pad_id, " ",
             std::hexfloat, text.rope.theta, " ", text.norm_epsilon);
  components = {{transformer_name, ComponentKind::denoiser, transformer_.origin, &transformer_.tensors},
                {"vae", ComponentKind::vae, vae_.origin, &vae_.tensors, vae_.config.options()},
                {"text_encoder", ComponentKind::text_encoder, text_encoder_.origin, &text_encoder_.tensors,
                 text_options}};
  for (const auto& [name, tensor] : transformer_.spare) spare[concat(transformer_name, ".", name)] = tensor;
  if (!transformer_.conditioner.empty()) {
    components.push_back({conditioner_name, ComponentKind::text_encoder,
                          folder_.empty() ? transformer_.origin : folder_ / conditioner_name,
                          &transformer_.conditioner});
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
