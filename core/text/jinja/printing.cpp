#include "text/jinja/printing.h"

#include <nlohmann/json.hpp>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>

#include "text/unicode.h"

namespace halftune::jinja {
namespace {

// The shortest digits that give the number back, with an exponent only where Python has one.
std::string real_text(double number) {
  const double size = std::abs(number);
  const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number,
                            is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  const std::string text(digits.data(), end);
  return is_fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string hex_escape(char letter, int width, char32_t code) {
  return concat('\\', letter, std::hex, std::setfill('0'), std::setw(width),
                static_cast<std::uint32_t>(code));
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string python_string(std::string_view text) {
  const bool has_only_single =
      text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
  const char quote = has_only_single ? '"' : '\'';
  std::string result(1, quote);
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (text[0] == quote || code == '\\') {
      result += {'\\', text[0]};
    } else if (code == '\n' || code == '\r' || code == '\t') {
      result += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (is_printable(code)) {
      result += text.substr(0, size);
    } else {
      result += code < 0x100     ? hex_escape('x', 2, code)
                : code < 0x10000 ? hex_escape('u', 4, code)
                                 : hex_escape('U', 8, code);
    }
    text.remove_prefix(size);
  }
  return result + quote;
}

std::string json_string(const std::string& text, bool ascii_only) {
  return nlohmann::json(text).dump(-1, ' ', ascii_only, nlohmann::json::error_handler_t::replace);
}

void dump_into(std::string& text, const Value& value, const JsonStyle& style, const std::string& margin) {
  const bool is_list = value.is(Value::Kind::list);
  if (!is_list && !value.is(Value::Kind::mapping)) {
    text += value.is(Value::Kind::none)      ? "null"
            : value.is(Value::Kind::boolean) ? (value.is_true() ? "true" : "false")
            : value.is_number()              ? value.printed()
                                             : json_string(value.text(), style.ascii_only);
    return;
  }
  Entries entries = is_list ? Entries() : value.entries();
  if (style.sorts_keys) std::ranges::sort(entries, {}, &Entries::value_type::first);
  const std::size_t count = is_list ? value.list().size() : entries.size();
  const std::string inner = margin + style.indent.value_or("");
  text += is_list ? '[' : '{';
  for (std::size_t at = 0; at < count; ++at) {
    if (at > 0) text += style.after_item;
    text += inner;
    if (!is_list) text += json_string(entries[at].first, style.ascii_only) + style.after_key;
    dump_into(text, is_list ? value.list()[at] : entries[at].second, style, inner);
    require_light(text.size());
  }
  if (count > 0) text += margin;
  text += is_list ? ']' : '}';
}

}  // namespace

Value value_of_json(const nlohmann::ordered_json& json) {
  if (json.is_string()) return Value(json.get<std::string>());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_integer()) return Value(json.get<std::int64_t>());
  if (json.is_number()) return Value::real(json.get<double>());
  if (json.is_array()) {
    List items;
    items.reserve(json.size());
    for (const nlohmann::ordered_json& item : json) items.push_back(value_of_json(item));
    return Value(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Entries entries;
  entries.reserve(json.size());
  for (const auto& [key, item] : json.get_ref<const nlohmann::ordered_json::object_t&>())
    entries.emplace_back(key, value_of_json(item));
  return Value(std::move(entries));
}

std::string dumped(const Value& value, const JsonStyle& style) {
  std::string text;
  dump_into(text, value, style, style.indent ? "\n" : "");
  return text;
}

std::string represented(const Value& value) {
  if (value.is(Value::Kind::undefined)) return "Undefined";
  if (value.is(Value::Kind::real)) return real_text(value.number());
  if (value.is_number() || value.is(Value::Kind::none)) return value.printed();
  std::vector<std::string> parts;
  if (value.is(Value::Kind::list)) {
    for (const Value& item : value.list()) parts.push_back(represented(item));
    return concat('[', join(parts, ", "), ']');
  }
  if (!value.is(Value::Kind::mapping)) return python_string(value.text());
  for (const auto& [key, item] : value.entries())
    parts.push_back(python_string(key) + ": " + represented(item));
  return concat('{', join(parts, ", "), '}');
}

}  // namespace halftune::jinja
