#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "text/jinja/characters.h"
#include "text/jinja/program.h"
#include "text/unicode.h"

namespace halftune::jinja {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_in_name(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      std::string_view text = take(next_tag());
      const bool starts_line = tag_ended_line_ || text.find('\n') != std::string_view::npos;
      const std::string_view opening = take(2);
      if (skip("-")) {
        text = strip_end(text);
      } else if (!skip("+") && starts_line && (opening == "{%" || opening == "{#")) {
        const std::size_t indent = text.rfind('\n') + 1;
        if (strip_start(text.substr(indent)).empty()) text = text.substr(0, indent);
      }
      if (!text.empty()) add(Token::Kind::text, text);
      if (opening == "{#") {
        comment();
      } else if (opening == "{%" && opens("raw")) {
        raw();
      } else if (!opening.empty()) {
        tag(opening);
      }
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const { throw InputError(cause, " on line ", line_); }

  void add(Token::Kind kind, std::string_view spelling) {
    tokens_.push_back({kind, std::string(spelling), line_});
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  std::string_view take_while(bool (*belongs)(char)) {
    return take(std::ranges::find_if_not(rest_, belongs) - rest_.begin());
  }

  bool skip(std::string_view start) { return rest_.starts_with(start) && !take(start.size()).empty(); }
  std::string_view skip_space() { return take(rest_.size() - strip_start(rest_).size()); }

  std::size_t next_tag() const {
    std::size_t at = rest_.find('{');
    while (at < rest_.size() - 1 && !is_among(rest_.substr(at + 1, 1), "{%#")) at = rest_.find('{', at + 1);
    return at < rest_.size() - 1 ? at : rest_.size();
  }

  bool close(const std::string& mark) {
    const bool is_block = mark != "}}";
    if (skip("-" + mark)) {
      tag_ended_line_ = skip_space().ends_with('\n');
    } else if (is_block && skip("+" + mark)) {
      tag_ended_line_ = false;
    } else if (skip(mark)) {
      tag_ended_line_ = is_block && skip("\n");
    } else {
      return false;
    }
    return true;
  }

  void comment() {
    while (!close("#}")) {
      if (take(1).empty()) refuse("never closes a comment");
    }
  }

  bool opens(std::string_view name) const {
    const std::string_view words = strip_start(rest_);
    return words.starts_with(name) && words.size() > name.size() && !is_in_name(words[name.size()]);
  }

  void skip_bare_tag() {
    skip_space();
    take_while(is_in_name);
    skip_space();
    if (!close("%}")) refuse("never closes a tag");
  }

  void raw() {
    skip_bare_tag();
    std::string text;
    for (;;) {
      text += take(rest_.find("{%"));
      if (!skip("{%")) refuse("never closes a raw block");
      const bool strips = skip("-");
      if (opens("endraw")) {
        add(Token::Kind::text, strips ? strip_end(text) : std::string_view(text));
        return skip_bare_tag();
      }
      text += strips ? "{%-" : "{%";
    }
  }

  // In "a.0.1", each is an index.
  std::string number() {
    std::string digits(take_while(is_digit));
    if (tokens_.back().spelling != "." && rest_.size() > 1 && rest_[0] == '.' && is_digit(rest_[1])) {
      digits += take(1);
      digits += take_while(is_digit);
    }
    return digits;
  }

  void tag(std::string_view opening) {
    add(Token::Kind::symbol, opening);
    int open_braces = 0;
    for (skip_space(); open_braces > 0 || !close(opening == "{{" ? "}}" : "%}"); skip_space()) {
      if (rest_.empty()) refuse("never closes a tag");
      const char first = rest_.front();
      if (first == '"' || first == '\'') {
        add(Token::Kind::string, quoted());
      } else if (is_digit(first)) {
        add(Token::Kind::number, number());
      } else if (is_in_name(first)) {
        add(Token::Kind::name, take_while(is_in_name));
      } else {
        open_braces += first == '{' ? 1 : first == '}' ? -1 : 0;
        constexpr std::array pairs = {"==", "!=", "<=", ">=", "//"};
        const bool is_pair = std::ranges::find(pairs, rest_.substr(0, 2)) != pairs.end();
        add(Token::Kind::symbol, take(is_pair ? 2 : first_character(rest_).size));
      }
    }
    add(Token::Kind::symbol, "%}");
  }

  std::string quoted() {
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) refuse("never closes a quote");
      text += skip("\\") ? escaped() : std::string(take(1));
    }
    return text;
  }

  std::string escaped() {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    const std::string_view letter = take(1);
    if (letter.empty() || letter == "\n") return "";
    if (is_among(letter, letters)) return {meanings[letters.find(letter)]};
    if (is_among(letter, "01234567N")) refuse("has an escape that is not supported");
    if (!is_among(letter, "xuU")) return concat('\\', letter);
    const std::string digits(take(letter == "x" ? 2 : letter == "u" ? 4 : 8));
    std::uint32_t code = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, code, 16).ptr != end || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF)) {
      refuse("has an escape that is no character");
    }
    return utf8_of(code);
  }

  std::string_view rest_;
  int line_ = 1;
  bool tag_ended_line_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view source) {
  std::string text;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace halftune::jinja
