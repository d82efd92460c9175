#include "text/tokenizer_file.h"
#include "text/tokenizer_parts.h"

namespace halftune {
namespace {

constexpr const char* metaspace_mark = "\u2581";

nlohmann::json replace_step(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

// `scheme` says which stretches between special tokens start with a space.
void set_metaspace_steps(nlohmann::json& parts, const std::string& scheme) {
  parts["normalizer"] = nullptr;
  parts["pre_tokenizer"] = {
      {"type", "Metaspace"}, {"replacement", metaspace_mark}, {"prepend_scheme", scheme}, {"split", false}};
  const nlohmann::json strip = {
      {"type", "Strip"}, {"content", " "}, {"start", scheme == "never" ? 0 : 1}, {"stop", 0}};
  parts["decoder"] = {
      {"type", "Sequence"},
      {"decoders",
       {replace_step(metaspace_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}, strip}}};
}

void set_llama_steps(nlohmann::json& parts, const TokenizerConfig& config) {
  const bool is_llama = config.kind == TokenizerClass::llama;
  const char* scheme = is_llama && config.legacy.value_or(false) ? "always" : "first";
  set_metaspace_steps(parts, config.prefix_space.value_or(true) ? scheme : "never");
  parts["model"].update({{"byte_fallback", true}, {"fuse_unk", true}, {"ignore_merges", false}});
  if (is_llama) parts["model"]["unk_token"] = nullptr;
}

// Its pre-tokenizer cuts at spaces, of which the normalizer has left none.
void set_gemma_steps(nlohmann::json& parts) {
  set_metaspace_steps(parts, "never");
  parts["normalizer"] = replace_step(" ", metaspace_mark);
  parts["pre_tokenizer"] = nullptr;
  parts["model"].update(
      {{"byte_fallback", true}, {"fuse_unk", true}, {"ignore_merges", false}, {"unk_token", "<unk>"}});
}

void set_byte_level_steps(nlohmann::json& parts, const TokenizerConfig& config) {
  const bool is_qwen = config.kind != TokenizerClass::gpt2;
  const nlohmann::json spelling = {{"type", "ByteLevel"},
                                   {"add_prefix_space", config.prefix_space.value_or(false)},
                                   {"use_regex", !is_qwen}};
  parts["model"].update({{"byte_fallback", false}, {"unk_token", nullptr}, {"ignore_merges", false}});
  parts["normalizer"] = nullptr;
  parts["pre_tokenizer"] = parts["decoder"] = spelling;
  if (!is_qwen) return;
  // The later one keeps combining marks with their letters.
  const bool keeps_marks = config.kind == TokenizerClass::qwen3_5;
  const std::string words = concat(
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?)", keeps_marks ? R"([\p{L}\p{M}])" : R"(\p{L})",
      R"(+|\p{N}| ?[^\s\p{L})", keeps_marks ? R"(\p{M})" : "", R"(\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  const nlohmann::json cut = {
      {"type", "Split"}, {"pattern", {{"Regex", words}}}, {"behavior", "Isolated"}, {"invert", false}};
  parts["normalizer"] = {{"type", "NFC"}};
  parts["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {cut, spelling}}};
}

void set_t5_steps(nlohmann::json& parts) {
  nlohmann::json table;
  for (const nlohmann::json* step : steps_of(member_or_null(parts, "normalizer"), "normalizers")) {
    if (type_of_part(*step) == "Precompiled") table = *step;
  }
  parts["normalizer"] = std::move(table);
  const nlohmann::json words = {{"type", "WhitespaceSplit"}};
  parts["decoder"] = {{"type", "Metaspace"}, {"replacement", metaspace_mark}};
  parts["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {words, parts["decoder"]}}};
}

}  // namespace

void set_sentencepiece_steps(nlohmann::json& parts, const TokenizerConfig& config) {
  set_metaspace_steps(parts, "first");
  if (!config.legacy.value_or(true)) return;
  // Unlike Metaspace, this puts a space before a stretch that starts with one.
  const nlohmann::json prepend = {{"type", "Prepend"}, {"prepend", metaspace_mark}};
  parts["normalizer"] = {{"type", "Sequence"}, {"normalizers", {prepend, replace_step(" ", metaspace_mark)}}};
  parts["pre_tokenizer"] = nullptr;
}

void set_steps_of_class(nlohmann::json& parts, const TokenizerConfig& config) {
  if (config.kind == TokenizerClass::plain) return;
  if (is_byte_level(config.kind)) {
    set_byte_level_steps(parts, config);
  } else if (config.kind == TokenizerClass::gemma) {
    set_gemma_steps(parts);
  } else if (config.kind == TokenizerClass::t5) {
    set_t5_steps(parts);
  } else {
    set_llama_steps(parts, config);
  }
}

}  // namespace halftune
