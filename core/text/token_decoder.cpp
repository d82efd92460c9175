#include <charconv>
#include <optional>
#include <utility>

#include "text/tokenizer_parts.h"
#include "text/tokenizer_steps.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

namespace halftune {
namespace {

std::string fused(const std::vector<std::string>& tokens) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text;
}

// Of a token such as <0x0A>.
std::optional<std::string> fallback_byte(const std::string& token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return std::string(1, static_cast<char>(byte));
}

// A run of bytes that is not wholly UTF-8 gives one U+FFFD for each.
void join_fallback_bytes(std::vector<std::string>& tokens) {
  std::vector<std::string> joined;
  std::string run;
  const auto end_run = [&] {
    if (!is_utf8(run)) {
      joined.insert(joined.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      joined.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (const auto byte = fallback_byte(token)) {
      run += *byte;
    } else {
      end_run();
      joined.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(joined);
}

std::string stripped(std::string_view token, std::string_view content, std::size_t start, std::size_t stop) {
  if (content.empty()) return std::string(token);
  for (; start > 0 && token.starts_with(content); --start) token.remove_prefix(content.size());
  for (; stop > 0 && token.ends_with(content); --stop) token.remove_suffix(content.size());
  return std::string(token);
}

std::string literal_of_part(const nlohmann::json& part) {
  if (part.at("pattern").contains("Regex")) throw UnsupportedPart("decoder", "Replace with a Regex");
  return part.at("pattern").at("String");
}

}  // namespace

TokenDecoder::TokenDecoder(const nlohmann::json& part) {
  if (part.is_null()) {
    token_steps_.emplace_back([](const std::string& token) { return " " + token; });
    text_steps_.emplace_back([](Tokens& tokens) { tokens = {join(tokens, " ")}; });
  }
  const auto replacing = [](const std::string& from, const std::string& to) {
    if (from.empty()) throw InputError("its decoder replaces an empty text");
    return [from, to](const std::string& token) { return replace_all(token, from, to); };
  };
  for (const nlohmann::json* step : steps_of(part, "decoders")) {
    const std::string type = type_of_part(*step);
    if (type == "ByteLevel") {
      add_for_each_token([](const std::string& token) { return bytes_spelled_by(token).value_or(token); });
      text_steps_.emplace_back([](Tokens& tokens) { tokens = {repaired_utf8(fused(tokens))}; });
    } else if (type == "Replace") {
      add_for_each_token(replacing(literal_of_part(*step), step->at("content")));
    } else if (type == "Metaspace") {
      if (prepend_scheme_of(*step) != "never") {
        text_steps_.emplace_back([unmarked = replacing(step->at("replacement"), "")](Tokens& tokens) {
          tokens.front() = unmarked(tokens.front());
        });
      }
      add_for_each_token(replacing(step->at("replacement"), " "));
    } else if (type == "ByteFallback") {
      token_steps_.emplace_back(
          [](const std::string& token) { return fallback_byte(token).value_or(token); });
      text_steps_.emplace_back(join_fallback_bytes);
    } else if (type == "Fuse") {
      text_steps_.emplace_back([](Tokens& tokens) { tokens = {fused(tokens)}; });
    } else if (type == "Strip") {
      text_steps_.emplace_back([content = step->at("content").get<std::string>(),
                                start = step->at("start").get<std::size_t>(),
                                stop = step->at("stop").get<std::size_t>()](Tokens& tokens) {
        for (std::string& token : tokens) token = stripped(token, content, start, stop);
      });
    } else {
      throw UnsupportedPart("decoder", type);
    }
  }
}

void TokenDecoder::add_for_each_token(const std::function<std::string(const std::string&)>& step) {
  token_steps_.push_back(step);
  text_steps_.emplace_back([step](Tokens& tokens) {
    for (std::string& token : tokens) token = step(token);
  });
}

std::string TokenDecoder::text_of(std::vector<std::string> tokens) const {
  if (tokens.empty()) return "";
  for (const auto& step : text_steps_) step(tokens);
  return fused(tokens);
}

std::string TokenDecoder::bytes_of(std::string token) const {
  for (const auto& step : token_steps_) token = step(token);
  return token;
}

}  // namespace halftune
