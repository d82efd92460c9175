#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "text/unicode.h"

namespace halftune {
namespace {

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Refuses what the two libraries read differently, rather than give other tokens.
std::string in_pcre2_syntax(std::string_view source) {
  std::string translated;
  for (std::size_t at = 0; at < source.size();) {
    const std::string_view next = source.substr(at, source[at] == '\\' ? 2 : 1);
    const bool escape = next.size() == 2;
    if (escape ? std::string_view("bBCEhHKQvVwW").find(next[1]) != std::string_view::npos
               : source.substr(at).starts_with("&&")) {
      throw InputError("its pattern ", source, " uses ", source.substr(at, 2), ", which is not supported");
    }
    // PCRE2's own \s also takes U+180E. Properties come from the system's PCRE2, so a character newer than
    // its Unicode (14 on Debian 12) may be cut differently than in transformers.
    translated += next == R"(\s)" ? R"(\p{White_Space})" : next == R"(\S)" ? R"(\P{White_Space})" : next;
    at += next.size();
  }
  return translated;
}

}  // namespace

Regex::Regex(std::string_view source) : source_(source) {
  const std::string translated = in_pcre2_syntax(source);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(units_of(translated), translated.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE,
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw InputError("its pattern ", source, " cannot be read: ", pcre2_message(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, matching is only slower.
}

Regex Regex::literal(std::string_view text) {
  std::string source;
  for (const char letter : text) {
    if (std::string_view(R"(\^$.|?*+()[]{}&)").find(letter) != std::string_view::npos) source += '\\';
    source += letter;
  }
  return Regex(source);
}

std::vector<TextSpan> Regex::matches(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!match || !context) throw std::bad_alloc();
  // One match may run over the whole text and back, several times.
  pcre2_set_match_limit(context.get(), std::min<std::size_t>(10'000'000 + 32 * text.size(), UINT32_MAX));

  std::vector<TextSpan> found;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  for (std::size_t at = 0; !text.empty();) {
    // Checking the UTF-8 again for each match would be quadratic.
    const auto search = [&](std::uint32_t options) {
      return pcre2_match(code_.get(), units_of(text), text.size(), at, options | PCRE2_NO_UTF_CHECK,
                         match.get(), context.get());
    };
    int result = search(0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = search(PCRE2_NO_JIT);  // This one uses the heap.
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) throw InputError("its pattern ", source_, " fails on this text: ", pcre2_message(result));

    const TextSpan span{bounds[0], bounds[1]};
    if (span.size() > 0 || found.empty() || found.back().end != span.end) found.push_back(span);
    if (span.end == text.size()) break;
    at = span.end + (span.size() > 0 ? 0 : first_character(text.substr(span.end)).size);
  }
  return found;
}

}  // namespace halftune
