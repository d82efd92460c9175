#include "text/tokenizer_scheme.h"

#include <map>

#include "text/tokenizer_file.h"
#include "text/tokenizer_parts.h"

namespace halftune {
namespace {

using nlohmann::json;
using Cuts = std::vector<std::string>;

constexpr const char* byte_level_cut = "ByteLevel";

// llama.cpp has its patterns built in, by name. These are the originals, as tokenizer.json files state them.
std::string splitter_named_for(const Cuts& cuts, bool prefers_whole_words) {
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const auto with_spaces = [](const auto&... words) {
    return Cuts{concat(words..., R"(|\s*[\r\n]+|\s+(?!\S)|\s+)")};
  };
  const auto by_case = [&](const std::string& ending, const char* numbers) {
    return with_spaces(lead, upper, "*", lower, "+", ending, "|", lead, upper, "+", lower, "*", ending, "|",
                       numbers, R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)");
  };
  const std::map<Cuts, std::string> names = {
      {Cuts{byte_level_cut}, "gpt-2"},
      {Cuts{R"(\p{N})", byte_level_cut}, "smollm"},
      {with_spaces(contraction, "|", lead, R"(\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"),
       prefers_whole_words ? "llama-bpe" : "smaug-bpe"},
      {with_spaces(contraction, "|", lead, R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"), "qwen2"},
      {with_spaces(contraction, "|", lead, R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"),
       "qwen35"},
      {by_case("", R"(\p{N})"), "tekken"},
      {by_case(contraction + "?", R"(\p{N}{1,3})"), "gpt-4o"}};
  if (!names.contains(cuts)) throw UnsupportedPart("split pattern", join(cuts, "\", then \""));
  return names.at(cuts);
}

bool finds_spaces(const json& step) { return member_or_null(step.at("pattern"), "String") == " "; }

// Of a step that sets its matches apart.
std::string cut_of(const json& step) {
  const std::string type = type_of_part(step);
  if (type == "Digits" && member_or(step, "individual_digits", false)) return R"(\p{N})";
  // Where a pattern matches all of any text, keeping only its matches is the same.
  if (type == "Split" && step.at("pattern").contains("Regex") &&
      step.at("behavior") == (member_or(step, "invert", false) ? "Removed" : "Isolated")) {
    return step.at("pattern").at("Regex");
  }
  throw UnsupportedPart("pre-tokenizer", type);
}

TokenizerScheme scheme_of_parts(const json& parts) {
  const json& model = parts.at("model");
  if (member_or_null(model, "vocab").is_array()) throw UnsupportedPart("model", "Unigram");
  TokenizerScheme scheme;
  bool marks_spaces = false;
  for (const json* step : steps_of(member_or_null(parts, "normalizer"), "normalizers")) {
    const std::string type = type_of_part(*step);
    if (type == "Prepend") {
      scheme.space_at_start = scheme.space_after_added_token = true;
    } else if (type == "Replace" && finds_spaces(*step)) {
      marks_spaces = true;
    } else if (type != "NFC") {  // llama.cpp leaves that out, and what people type is mostly so already.
      throw UnsupportedPart("normalizer", type);
    }
  }
  Cuts cuts;
  for (const json* step : steps_of(member_or_null(parts, "pre_tokenizer"), "pretokenizers")) {
    const std::string type = type_of_part(*step);
    if (type == "Metaspace") {
      marks_spaces = true;
      scheme.space_at_start |= prepend_scheme_of(*step) != "never";
      scheme.space_after_added_token |= prepend_scheme_of(*step) == "always";
    } else if (type == "ByteLevel") {
      if (member_or(*step, "add_prefix_space", true)) throw UnsupportedPart("option", "add_prefix_space");
      if (member_or(*step, "use_regex", true)) cuts.emplace_back(byte_level_cut);
    } else if (!marks_spaces || type != "Split" || !finds_spaces(*step)) {  // That one finds none left.
      cuts.push_back(cut_of(*step));
    }
  }
  if (!marks_spaces || !cuts.empty()) {
    scheme.byte_splitter = splitter_named_for(cuts, member_or(model, "ignore_merges", false));
  } else if (!member_or(model, "byte_fallback", false)) {
    throw UnsupportedPart("model", "BPE without byte_fallback");
  }
  return scheme;
}

}  // namespace

TokenizerScheme read_tokenizer_scheme(const fs::path& folder) try {
  const TokenizerConfig config = read_tokenizer_config(folder);
  TokenizerDescription source = read_tokenizer_file(tokenizer_file_in(folder, config), config);
  TokenizerScheme scheme = scheme_of_parts(source.parts);
  scheme.lists = std::move(source.lists);
  scheme.added_tokens = config.listed_tokens;
  for (const json& entry : member_or_null(source.parts, "added_tokens"))
    scheme.added_tokens.push_back(added_token_of(entry, false));
  for (const NamedToken& named : config.named_tokens) scheme.added_tokens.push_back(named.token);
  scheme.unknown_token = member_or<std::string>(source.parts.at("model"), "unk_token", "");
  return scheme;
} catch (const UnsupportedPart& error) {
  throw InputError("llama.cpp cannot follow this model's tokenizer: ", error.what(),
                   " there. Merge it into a folder instead.");
}

}  // namespace halftune
