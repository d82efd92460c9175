#include "text/jinja/builtins.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <initializer_list>
#include <iomanip>
#include <map>
#include <optional>
#include <set>

#include "base/strings.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"
#include "text/unicode.h"

namespace halftune::jinja {
namespace {

using Kind = Value::Kind;

[[noreturn]] void refuse_unknown(const char* sort, std::string_view name) {
  throw InputError("uses the ", sort, " \"", name.substr(0, 80), "\", which is not supported");
}

// An argument that was passed over would give another text than Jinja's.
bool is_call(const Call& call, std::string_view name, std::size_t most_arguments,
             std::initializer_list<std::string_view> keywords = {}) {
  return call.name == name && call.arguments.size() <= most_arguments &&
         std::ranges::all_of(call.named, [&](const auto& entry) {
           return std::ranges::find(keywords, entry.first) != keywords.end();
         });
}

bool is_given(const Value& value) { return !value.is(Kind::undefined) && !value.is(Kind::none); }

Value number_range(const List& bounds) {
  constexpr std::size_t most_numbers = 100'000;  // as in Jinja's sandbox
  const Value step = bounds.size() == 3 ? bounds[2] : Value(std::int64_t{1});
  const Value& stop = bounds.at(bounds.size() == 1 ? 0 : 1);
  List numbers;
  for (Value number = bounds.size() == 1 ? Value(std::int64_t{0}) : bounds[0];
       operate(step.integer() > 0 ? "<" : ">", number, stop).is_true(); number = operate("+", number, step)) {
    if (numbers.size() == most_numbers) throw InputError("counts past ", most_numbers);
    numbers.push_back(number);
  }
  return Value(std::move(numbers));
}

Value stripped(std::string_view text, const Value& set, bool start, bool end) {
  const std::string_view characters = is_given(set) ? set.text() : white_space;
  if (start) text = strip_start(text, characters);
  return Value(std::string(end ? strip_end(text, characters) : text));
}

// Exact for the letters that have one other case of one character.
Value recased(std::string_view text, bool first_upper, bool others_upper) {
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    const auto recase = (result.empty() ? first_upper : others_upper) ? utf8proc_toupper : utf8proc_tolower;
    result += utf8_of(recase(static_cast<utf8proc_int32_t>(character.code)));
  }
  return Value(std::move(result));
}

List pieces_of(std::string_view text, const std::string& separator, const Value& most_cuts) {
  if (separator.empty()) throw InputError("looks for an empty text");
  List pieces;
  for (std::size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    if (is_given(most_cuts) && std::ssize(pieces) == most_cuts.integer()) break;
    require_light(pieces.size() * empty_weight);
    pieces.emplace_back(std::string(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  pieces.emplace_back(std::string(text));
  return pieces;
}

List words_of(std::string_view text, const Value& most_cuts) {
  List words;
  for (text = strip_start(text); !text.empty(); text = strip_start(text)) {
    std::size_t end = is_given(most_cuts) && std::ssize(words) == most_cuts.integer() ? text.size() : 0;
    while (end < text.size() && !is_among(head_of(text.substr(end)), white_space))
      end += head_of(text.substr(end)).size();
    require_light(words.size() * empty_weight);
    words.emplace_back(std::string(text.substr(0, end)));
    text.remove_prefix(end);
  }
  return words;
}

// To the method, a word is a run of letters. To the filter, it is what follows a space, dash or bracket.
Value titled(std::string_view text, bool as_filter) {
  std::string result;
  for (bool starts_word = true; !text.empty(); text.remove_prefix(head_of(text).size())) {
    const std::string_view letter = head_of(text);
    result += recased(letter, starts_word, false).text();
    starts_word = as_filter ? is_among(letter, "-({[<") || is_among(letter, white_space)
                            : recased(letter, true, true) == recased(letter, false, false);
  }
  return Value(std::move(result));
}

Value joined(const List& items, std::string_view separator) {
  std::string text;
  for (const Value& item : items) {
    if (&item != items.data()) text += separator;
    require_light((text += item.printed()).size());
  }
  return Value(std::move(text));
}

std::int64_t length_of(const Value& value) {
  if (value.is(Kind::list)) return std::ssize(value.list());
  if (!value.is(Kind::text)) return std::ssize(value.items());
  return std::ssize(value.text()) - std::ranges::count_if(value.text(), continues_character);
}

bool has_affix(const Call& call) {
  const std::string& text = call.arguments[0].text();
  const Value wanted = call.argument(1);
  return std::ranges::any_of(wanted.is(Kind::list) ? wanted.list() : List{wanted}, [&](const Value& affix) {
    return call.name == "startswith" ? text.starts_with(affix.text()) : text.ends_with(affix.text());
  });
}

Value call_mapping_method(const Call& call) {
  const Value& mapping = call.arguments[0];
  if (is_call(call, "get", 3)) {
    if (operate("in", call.argument(1), mapping).is_true()) return item_of(mapping, call.argument(1));
    return call.arguments.size() == 3 ? call.arguments[2] : Value::none();
  }
  if (is_call(call, "keys", 1)) return Value(mapping.items());
  if (!is_call(call, "items", 1) && !is_call(call, "values", 1)) refuse_unknown("method", call.name);
  List items;
  for (const auto& [key, value] : mapping.entries()) {
    items.push_back(call.name == "values" ? value : Value(List{Value(key), value}));
  }
  return Value(std::move(items));
}

Value attribute_of(Value item, const Value& path) {
  for (const Value& name : pieces_of(path.text(), ".", {})) item = item.member(name.text());
  return item;
}

// select, reject, selectattr and rejectattr.
Value selected(const Call& call) {
  const std::size_t test_place = call.name.ends_with("attr") ? 2 : 1;
  const Value test = call.argument(test_place);
  List kept;
  for (const Value& item : call.arguments[0].items()) {
    List arguments = {test_place == 2 ? attribute_of(item, call.argument(1)) : item};
    if (call.arguments.size() > test_place + 1) arguments.push_back(call.arguments[test_place + 1]);
    const bool passes = is_given(test) ? call_test({test.text(), arguments}) : arguments[0].is_true();
    if (passes == call.name.starts_with("select")) kept.push_back(item);
  }
  return Value(std::move(kept));
}

Value mapped(const Call& call) {
  const Value filter = call.argument(1);
  List items = call.arguments[0].items();
  for (std::size_t weight = 0; Value & item : items) {
    if (is_given(filter)) {
      List arguments = {item};
      arguments.insert(arguments.end(), call.arguments.begin() + 2, call.arguments.end());
      item = call_filter({filter.text(), arguments});
    } else {
      item = attribute_of(item, call.argument(2, "attribute"));
      if (item.is(Kind::undefined)) item = call.argument(2, "default");
    }
    require_light(weight += item.weight());
  }
  return Value(std::move(items));
}

// What sort, dictsort, unique, min and max compare.
Value sorting_key(const Call& call, const Value& item) {
  const bool of_pairs = call.name == "dictsort";
  const Value attribute = call.argument(3, "attribute");
  const Value key = of_pairs ? item.list()[0] : is_given(attribute) ? attribute_of(item, attribute) : item;
  const bool minds_case = call.argument(call.name == "sort" ? 2 : 1, "case_sensitive").is_true();
  return key.is(Kind::text) && !minds_case ? recased(key.text(), false, false) : key;
}

List sorted(const Call& call, const List& items) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : items) keyed.emplace_back(sorting_key(call, item), item);
  const bool falls = call.name == "max" || call.argument(call.name == "sort" ? 1 : 3, "reverse").is_true();
  std::ranges::stable_sort(keyed, [&](const auto& one, const auto& other) {
    return operate(falls ? ">" : "<", one.first, other.first).is_true();
  });
  List result;
  for (const auto& entry : keyed) result.push_back(entry.second);
  return result;
}

// transformers' own, which is json.dumps.
Value as_json(const Call& call) {
  JsonStyle style{.ascii_only = call.argument(1, "ensure_ascii").is_true(),
                  .sorts_keys = call.argument(4, "sort_keys").is_true()};
  if (const Value indent = call.argument(2, "indent"); is_given(indent)) {
    style.indent = (indent.is(Kind::text) ? indent : operate("*", Value(std::string(" ")), indent)).text();
    style.after_item = ",";
  }
  if (const Value separators = call.argument(3, "separators"); is_given(separators)) {
    style.after_item = item_of(separators, Value(std::int64_t{0})).text();
    style.after_key = item_of(separators, Value(std::int64_t{1})).text();
  }
  return Value(dumped(call.arguments[0], style));
}

Value indented(const Call& call) {
  Value margin = call.argument(1, "width");
  if (!margin.is(Kind::text))
    margin = operate("*", Value(std::string(" ")), is_given(margin) ? margin : Value(std::int64_t{4}));
  const List lines = pieces_of(call.arguments[0].text(), "\n", {});
  std::string text = call.argument(2, "first").is_true() ? margin.text() : "";
  for (const Value& line : lines) {
    if (&line != lines.data()) {
      text += '\n';
      if (line.is_true() || call.argument(3, "blank").is_true()) text += margin.text();
    }
    require_light((text += line.text()).size());
  }
  return Value(std::move(text));
}

// The filters int and float.
Value as_number(const Call& call) {
  const Value& subject = call.arguments[0];
  double number = subject.is_number() ? subject.number() : 0;
  if (!subject.is_number()) {
    const auto read = parse_number<double>(subject.is(Kind::text) ? trim(subject.text()) : "");
    if (Value otherwise = call.argument(1, "default"); !read && !otherwise.is(Kind::undefined))
      return otherwise;
    number = read.value_or(0);
  }
  if (call.name == "float") return Value::real(number);
  if (!(std::abs(number) < 1e15)) throw InputError("calculates with too large a number");
  return Value(static_cast<std::int64_t>(number));
}

// Unset for any other filter.
std::optional<Value> call_ordering_filter(const Call& call) {
  const Value& subject = call.arguments[0];
  if (is_call(call, "sort", 4, {"reverse", "case_sensitive", "attribute"}))
    return Value(sorted(call, subject.items()));
  if (is_call(call, "dictsort", 2, {"reverse", "case_sensitive"}))
    return Value(sorted(call, call_mapping_method({"items", {subject}}).list()));
  if (is_call(call, "min", 1, {"attribute"}) || is_call(call, "max", 1, {"attribute"}))
    return item_of(Value(sorted(call, subject.items())), Value(std::int64_t{0}));
  if (!is_call(call, "unique", 2, {"case_sensitive", "attribute"})) return std::nullopt;
  std::set<std::string> seen;
  List kept;
  for (const Value& item : subject.items()) {
    if (seen.insert(represented(sorting_key(call, item))).second) kept.push_back(item);
  }
  return Value(std::move(kept));
}

// Unset for any other method.
std::optional<Value> call_searching_method(const Call& call) {
  const std::string& text = call.arguments[0].text();
  if (is_call(call, "split", 3, {"sep", "maxsplit"})) {
    const Value separator = call.argument(1, "sep");
    const Value most_cuts = call.argument(2, "maxsplit");
    return Value(is_given(separator) ? pieces_of(text, separator.text(), most_cuts)
                                     : words_of(text, most_cuts));
  }
  if (is_call(call, "rsplit", 3, {"maxsplit"})) {
    const auto backwards = [](const std::string& bytes) { return std::string(bytes.rbegin(), bytes.rend()); };
    List pieces =
        pieces_of(backwards(text), backwards(call.argument(1).text()), call.argument(2, "maxsplit"));
    for (Value& piece : pieces) piece = Value(backwards(piece.text()));
    return Value(List(pieces.rbegin(), pieces.rend()));
  }
  if (is_call(call, "splitlines", 1)) {
    List lines = pieces_of(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), "\n", {});
    if (!lines.back().is_true()) lines.pop_back();
    return Value(std::move(lines));
  }
  if (is_call(call, "count", 2)) return Value(std::ssize(pieces_of(text, call.argument(1).text(), {})) - 1);
  if (is_call(call, "find", 2) || is_call(call, "rfind", 2)) {
    const std::string part = call.argument(1).text();
    const std::size_t at = call.name == "find" ? text.find(part) : text.rfind(part);
    return Value(at == std::string::npos ? std::int64_t{-1} : length_of(Value(text.substr(0, at))));
  }
  if (!is_call(call, "removeprefix", 2) && !is_call(call, "removesuffix", 2)) return std::nullopt;
  const std::string affix = call.argument(1).text();
  if (call.name == "removeprefix") return Value(text.substr(text.starts_with(affix) ? affix.size() : 0));
  return Value(text.substr(0, text.size() - (text.ends_with(affix) ? affix.size() : 0)));
}

// str.format, with {} alone.
Value formatted(const Call& call) {
  const List pieces = pieces_of(call.arguments[0].text(), "{}", {});
  std::string text;
  for (std::size_t at = 0; at < pieces.size(); ++at) {
    if (at >= call.arguments.size() || pieces[at].text().find_first_of("{}") != std::string::npos)
      throw InputError("formats a text in a way that is not supported");
    if (at > 0) text += call.arguments[at].printed();
    text += pieces[at].text();
  }
  return Value(std::move(text));
}

}  // namespace

Value Call::argument(std::size_t place, std::string_view keyword) const {
  if (place < arguments.size()) return arguments[place];
  const auto entry = std::ranges::find(named, keyword, &Entries::value_type::first);
  return entry == named.end() ? Value() : entry->second;
}

Value formatted_day(const Value& day, const std::string& format) {
  if (format.size() > 200) refuse_unknown("date format", format);
  std::tm date{};
  std::istringstream(day.is(Kind::undefined) ? "2024-07-26" : day.text()) >> std::get_time(&date, "%Y-%m-%d");
  timegm(&date);  // Fills in the weekday.
  std::string text(1024, ' ');
  static const locale_t english = newlocale(LC_ALL_MASK, "C", nullptr);
  text.resize(strftime_l(text.data(), text.size(), format.c_str(), &date, english));
  return Value(std::move(text));
}

Value call_function(const Call& call) {
  if (is_call(call, "raise_exception", 1)) throw Raised(call.argument(0).printed().substr(0, 300));
  if (is_call(call, "range", 3) && !call.arguments.empty()) return number_range(call.arguments);
  if ((call.name != "dict" && call.name != "namespace") || call.arguments.size() > 1)
    refuse_unknown("function", call.name);
  Entries entries = call.arguments.empty() ? Entries() : call.arguments[0].entries();
  entries.insert(entries.end(), call.named.begin(), call.named.end());
  if (call.name == "dict") return Value(std::move(entries));
  Value space = Value::name_space();
  for (const auto& [name, value] : entries) space.set_member(name, value);
  return space;
}

Value call_method(const Call& call) {
  if (call.arguments[0].is(Kind::mapping)) return call_mapping_method(call);
  if (call.arguments[0].is(Kind::list)) refuse_unknown("method", call.name);
  const std::string& text = call.arguments[0].text();
  if (is_call(call, "strip", 2) || is_call(call, "lstrip", 2) || is_call(call, "rstrip", 2)) {
    return stripped(text, call.argument(1), call.name != "rstrip", call.name != "lstrip");
  }
  if (is_call(call, "startswith", 2) || is_call(call, "endswith", 2)) return Value::boolean(has_affix(call));
  if (std::optional<Value> found = call_searching_method(call)) return *found;
  if (call.name == "format" && call.named.empty()) return formatted(call);
  if (is_call(call, "replace", 4)) {
    return joined(pieces_of(text, call.argument(1).text(), call.argument(3)), call.argument(2).text());
  }
  if (is_call(call, "join", 2)) return joined(call.argument(1).items(), text);
  if (is_call(call, "upper", 1)) return recased(text, true, true);
  if (is_call(call, "lower", 1)) return recased(text, false, false);
  if (is_call(call, "capitalize", 1)) return recased(text, true, false);
  if (is_call(call, "title", 1)) return titled(text, /*as_filter=*/false);
  refuse_unknown("method", call.name);
}

Value call_filter(const Call& call) {
  const Value& subject = call.arguments[0];
  if (is_call(call, "trim", 2)) return stripped(subject.printed(), call.argument(1), true, true);
  if (is_call(call, "length", 1) || is_call(call, "count", 1)) return Value(length_of(subject));
  if (is_call(call, "string", 1) || is_call(call, "safe", 1)) return Value(subject.printed());
  if (is_call(call, "default", 3, {"boolean"}) || is_call(call, "d", 3, {"boolean"})) {
    const bool lacking =
        call.argument(2, "boolean").is_true() ? !subject.is_true() : subject.is(Kind::undefined);
    return !lacking ? subject : call.arguments.size() > 1 ? call.arguments[1] : Value(std::string());
  }
  if (is_call(call, "list", 1)) return Value(subject.items());
  if (is_call(call, "first", 1) || is_call(call, "last", 1)) {
    return item_of(Value(subject.items()), Value(std::int64_t{call.name == "first" ? 0 : -1}));
  }
  if (is_call(call, "reverse", 1))
    return slice_of(subject, Value::none(), Value::none(), Value(std::int64_t{-1}));
  if (is_call(call, "join", 2, {"d"})) return joined(subject.items(), call.argument(1, "d").printed());
  if (is_call(call, "tojson", 5, {"ensure_ascii", "indent", "separators", "sort_keys"})) return as_json(call);
  if (is_call(call, "indent", 4, {"width", "first", "blank"})) return indented(call);
  if (is_call(call, "title", 1)) return titled(subject.printed(), /*as_filter=*/true);
  if (is_call(call, "int", 2, {"default"}) || is_call(call, "float", 2, {"default"})) return as_number(call);
  if (is_call(call, "abs", 1))
    return operate("*", subject, Value(std::int64_t{subject.number() < 0 ? -1 : 1}));
  if (call.name == "format" && call.named.empty())
    return operate("%", subject, Value(List(call.arguments.begin() + 1, call.arguments.end())));
  if (std::optional<Value> ordered = call_ordering_filter(call)) return *ordered;
  if (is_call(call, "items", 1))
    return subject.is(Kind::undefined) ? Value(List()) : call_mapping_method(call);
  if (is_call(call, "map", 4, {"attribute", "default"})) return mapped(call);
  if (is_call(call, "select", 3) || is_call(call, "reject", 3) || is_call(call, "selectattr", 4) ||
      is_call(call, "rejectattr", 4)) {
    return selected(call);
  }
  for (const std::string_view method : {"replace", "upper", "lower", "capitalize"}) {
    if (call.name != method) continue;
    Call on_text = call;
    on_text.arguments[0] = Value(subject.printed());
    return call_method(on_text);
  }
  refuse_unknown("filter", call.name);
}

bool call_test(const Call& call) {
  static const std::map<std::string_view, Kind> kinds = {
      {"undefined", Kind::undefined}, {"none", Kind::none},   {"boolean", Kind::boolean},
      {"integer", Kind::integer},     {"string", Kind::text}, {"mapping", Kind::mapping},
      {"float", Kind::real}};
  static const std::map<std::string_view, std::string_view> comparisons = {
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="},      {"ne", "!="},        {"!=", "!="}, {"lt", "<"},
      {"le", "<="},      {"gt", ">"},  {"ge", ">="},      {"in", "in"},        {"<", "<"},   {"<=", "<="},
      {">", ">"},        {">=", ">="}, {"lessthan", "<"}, {"greaterthan", ">"}};
  const Value& subject = call.arguments[0];
  if (call.name == "defined") return !subject.is(Kind::undefined);
  if (kinds.contains(call.name)) return subject.is(kinds.at(call.name));
  if (comparisons.contains(call.name))
    return operate(comparisons.at(call.name), subject, call.argument(1)).is_true();
  if (call.name == "sameas")
    return subject == call.argument(1) && subject.is(Kind::boolean) == call.argument(1).is(Kind::boolean);
  if (call.name == "divisibleby") return !operate("%", subject, call.argument(1)).is_true();
  if (call.name == "callable") return subject.is(Kind::macro);
  if (call.name == "number") return subject.is_number();
  if (call.name == "true" || call.name == "false") {
    return subject.is(Kind::boolean) && subject.is_true() == (call.name == "true");
  }
  if (call.name == "even" || call.name == "odd") return (subject.integer() % 2 == 0) == (call.name == "even");
  if (call.name == "iterable" || call.name == "sequence") {
    return subject.is(Kind::text) || subject.is(Kind::list) || subject.is(Kind::mapping) ||
           subject.is(Kind::undefined);
  }
  refuse_unknown("test", call.name);
}

}  // namespace halftune::jinja
