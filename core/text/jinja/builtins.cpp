#include "text/jinja/builtins.h"

#include <utf8proc.h>

#include <algorithm>
#include <initializer_list>
#include <map>

#include "text/jinja/characters.h"
#include "text/jinja/operators.h"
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

// A run must give the same text on every day. This is the day that Llama 3 falls back on.
Value fixed_date(std::string_view format) {
  static const std::map<char, std::string_view> fields = {
      {'Y', "2024"},   {'y', "24"},  {'m', "07"}, {'B', "July"}, {'b', "Jul"}, {'d', "26"},
      {'A', "Friday"}, {'a', "Fri"}, {'H', "00"}, {'M', "00"},   {'S', "00"},  {'%', "%"}};
  std::string date;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '%') {
      date += format[at];
    } else if (at + 1 < format.size() && fields.contains(format[at + 1])) {
      date += fields.at(format[++at]);
    } else {
      refuse_unknown("date format", format);
    }
  }
  return Value(std::move(date));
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
  for (Value& item : items) {
    item = is_given(filter) ? call_filter({filter.text(), {item}})
                            : attribute_of(item, call.argument(2, "attribute"));
  }
  return Value(std::move(items));
}

}  // namespace

Value Call::argument(std::size_t place, std::string_view keyword) const {
  if (place < arguments.size()) return arguments[place];
  const auto entry = std::ranges::find(named, keyword, &Entries::value_type::first);
  return entry == named.end() ? Value() : entry->second;
}

Value call_function(const Call& call) {
  if (is_call(call, "raise_exception", 1)) throw Raised(call.argument(0).printed().substr(0, 300));
  if (is_call(call, "strftime_now", 1)) return fixed_date(call.argument(0).text());
  if (is_call(call, "range", 3) && !call.arguments.empty()) return number_range(call.arguments);
  if (call.name == "dict" && call.arguments.empty()) return Value(call.named);
  if (call.name != "namespace" || !call.arguments.empty()) refuse_unknown("function", call.name);
  Value space = Value::name_space();
  for (const auto& [name, value] : call.named) space.set_member(name, value);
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
  if (is_call(call, "split", 3, {"maxsplit"})) {
    return Value(pieces_of(text, call.argument(1).text(), call.argument(2, "maxsplit")));
  }
  if (is_call(call, "replace", 4)) {
    return joined(pieces_of(text, call.argument(1).text(), call.argument(3)), call.argument(2).text());
  }
  if (is_call(call, "join", 2)) return joined(call.argument(1).items(), text);
  if (is_call(call, "upper", 1)) return recased(text, true, true);
  if (is_call(call, "lower", 1)) return recased(text, false, false);
  // Templates give a role's name a capital with either.
  const bool is_one_word = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string::npos;
  if (is_call(call, "capitalize", 1) || (is_call(call, "title", 1) && is_one_word))
    return recased(text, true, false);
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
  if (is_call(call, "join", 2)) return joined(subject.items(), call.argument(1).printed());
  if (is_call(call, "items", 1))
    return subject.is(Kind::undefined) ? Value(List()) : call_mapping_method(call);
  if (is_call(call, "map", 2, {"attribute"})) return mapped(call);
  if (is_call(call, "select", 3) || is_call(call, "reject", 3) || is_call(call, "selectattr", 4) ||
      is_call(call, "rejectattr", 4)) {
    return selected(call);
  }
  for (const std::string_view method : {"replace", "upper", "lower", "capitalize", "title"}) {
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
      {"integer", Kind::integer},     {"string", Kind::text}, {"mapping", Kind::mapping}};
  static const std::map<std::string_view, std::string_view> comparisons = {
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="},
      {"lt", "<"},       {"le", "<="}, {"gt", ">"},  {"ge", ">="}, {"in", "in"}};
  const Value& subject = call.arguments[0];
  if (call.name == "defined") return !subject.is(Kind::undefined);
  if (kinds.contains(call.name)) return subject.is(kinds.at(call.name));
  if (comparisons.contains(call.name))
    return operate(comparisons.at(call.name), subject, call.argument(1)).is_true();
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
