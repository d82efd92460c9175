#include <algorithm>
#include <cmath>
#include <compare>

#include "text/jinja/builtins.h"

namespace halftune::jinja {
namespace {

// No product of two such numbers overflows.
std::int64_t small_number(const Value& value) {
  constexpr std::int64_t limit = std::int64_t{1} << 31U;
  const std::int64_t number = value.integer();
  if (number < -limit || number > limit) throw InputError("calculates with too large a number");
  return number;
}

Value calculate(std::string_view symbol, std::int64_t left, std::int64_t right) {
  if (symbol == "+") return Value(left + right);
  if (symbol == "-") return Value(left - right);
  if (symbol == "*") return Value(left * right);
  if (right == 0) throw InputError("divides by zero");
  const std::int64_t remainder = (left % right + right) % right;
  return Value(symbol == "%" ? remainder : (left - remainder) / right);
}

Value calculate_fractions(std::string_view symbol, double left, double right) {
  if (symbol == "+") return Value::real(left + right);
  if (symbol == "-") return Value::real(left - right);
  if (symbol == "*") return Value::real(left * right);
  if (right == 0) throw InputError("divides by zero");
  if (symbol == "/") return Value::real(left / right);
  const double whole = std::floor(left / right);
  return Value::real(symbol == "%" ? left - whole * right : whole);
}

// Python's % on a text, with %s and %d.
Value interpolated(std::string_view format, const List& values) {
  std::string text;
  std::size_t used = 0;
  for (std::size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%')) {
    const std::string_view letter = format.substr(at + 1, 1);
    if (letter != "%" && ((letter != "s" && letter != "d") || used == values.size()))
      throw InputError("formats a text in a way that is not supported");
    text += format.substr(0, at);
    text += letter == "%"   ? "%"
            : letter == "s" ? values[used++].printed()
                            : std::to_string(values[used++].integer());
    require_light(text.size());
    format.remove_prefix(at + 2);
  }
  return Value(text.append(format));
}

Value repeated(const std::string& text, std::int64_t times) {
  const std::size_t size = text.size() * static_cast<std::size_t>(std::max<std::int64_t>(times, 0));
  require_light(size);
  std::string result;
  while (result.size() < size) result += text;
  return Value(std::move(result));
}

bool holds(const Value& whole, const Value& part) {
  if (whole.is(Value::Kind::text)) return whole.text().find(part.text()) != std::string::npos;
  const List items = whole.items();
  return std::ranges::find(items, part) != items.end();
}

}  // namespace

Value operate(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==" || symbol == "!=") return Value::boolean((left == right) == (symbol == "=="));
  if (symbol == "in") return Value::boolean(holds(right, left));
  if (symbol == "~") return Value(left.printed() + right.printed());
  if (symbol.starts_with('<') || symbol.starts_with('>')) {
    const std::partial_ordering order = left.is(Value::Kind::text)
                                            ? std::partial_ordering(left.text() <=> right.text())
                                            : left.number() <=> right.number();
    return Value::boolean(std::is_eq(order) ? symbol.ends_with('=')
                                            : std::is_lt(order) == symbol.starts_with('<'));
  }
  if (symbol == "+" && left.is(Value::Kind::text)) return Value(left.text() + right.text());
  if (symbol == "*" && left.is(Value::Kind::text)) return repeated(left.text(), small_number(right));
  if (symbol == "+" && left.is(Value::Kind::list)) {
    List both = left.list();
    both.insert(both.end(), right.list().begin(), right.list().end());
    return Value(std::move(both));
  }
  if (symbol == "%" && left.is(Value::Kind::text))
    return interpolated(left.text(), right.is(Value::Kind::list) ? right.list() : List{right});
  if (symbol == "/" || left.is(Value::Kind::real) || right.is(Value::Kind::real)) {
    const double first = left.number();
    return calculate_fractions(symbol, first, right.number());
  }
  const std::int64_t first = small_number(left);
  return calculate(symbol, first, small_number(right));
}

Value item_of(const Value& subject, const Value& key) {
  if (key.is(Value::Kind::text) || subject.is(Value::Kind::undefined)) return subject.member(key.printed());
  if (subject.is(Value::Kind::text)) return item_of(Value(subject.items()), key);
  if (!subject.is(Value::Kind::list) || !key.is_number()) return {};
  const List& items = subject.list();
  const std::int64_t index = key.integer() + (key.integer() < 0 ? std::ssize(items) : 0);
  return index >= 0 && index < std::ssize(items) ? items[index] : Value();
}

Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step) {
  const List items = subject.is(Value::Kind::text) ? subject.items() : subject.list();
  const std::int64_t stride = step.is(Value::Kind::none) ? 1 : small_number(step);
  if (stride == 0) throw InputError("slices with a step of zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = std::ssize(items) + lowest;
  const auto place = [&](const Value& bound, std::int64_t otherwise) {
    if (bound.is(Value::Kind::none)) return otherwise;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? std::ssize(items) : 0), lowest, highest);
  };
  const std::int64_t end = place(stop, stride > 0 ? highest : lowest);
  List taken;
  for (std::int64_t at = place(start, stride > 0 ? lowest : highest); stride > 0 ? at < end : at > end;
       at += stride) {
    taken.push_back(items[at]);
  }
  if (subject.is(Value::Kind::list)) return Value(std::move(taken));
  std::string text;
  for (const Value& character : taken) text += character.text();
  return Value(std::move(text));
}

}  // namespace halftune::jinja
