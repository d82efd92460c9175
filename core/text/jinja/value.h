#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

// The values of a template, which behave as Python's do. Whatever cannot be done throws InputError.
namespace halftune::jinja {

class Value;
struct Statement;
using List = std::vector<Value>;
using Entries = std::vector<std::pair<std::string, Value>>;

inline constexpr std::size_t heaviest_value = std::size_t{64} << 20U;
inline constexpr std::size_t empty_weight = 32;

// Throws if a value of that weight would be too large.
void require_light(std::size_t weight);

// Copies are cheap. Only a namespace can change, and nothing may hold one, so values form no cycle.
class Value {
 public:
  enum class Kind { undefined, none, boolean, integer, real, text, list, mapping, name_space, macro };

  Value() = default;
  static Value none() { return {Kind::none, {}}; }
  static Value boolean(bool truth) { return {Kind::boolean, std::int64_t{truth}}; }
  static Value real(double number) { return {Kind::real, number}; }
  static Value macro(const Statement& definition) { return {Kind::macro, &definition}; }
  static Value name_space();
  explicit Value(std::int64_t number) : Value(Kind::integer, number) {}
  explicit Value(std::string text);
  explicit Value(List items);
  explicit Value(Entries entries);

  bool is(Kind kind) const { return kind_ == kind; }
  bool is_number() const { return is(Kind::integer) || is(Kind::boolean) || is(Kind::real); }
  bool is_true() const;
  bool operator==(const Value& other) const;

  std::int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const List& list() const;
  const Entries& entries() const;
  const Statement& definition() const;

  // Undefined if there is none.
  Value member(std::string_view name) const;
  void set_member(const std::string& name, Value value) const;

  // What a loop goes through: characters, items or keys.
  List items() const;
  std::string printed() const;

  // About how many bytes it would take with nothing shared, which bounds the time to walk through it.
  std::size_t weight() const { return weight_; }

 private:
  using Content = std::variant<std::int64_t, double, const Statement*, std::shared_ptr<const std::string>,
                               std::shared_ptr<const List>, std::shared_ptr<Entries>>;

  Value(Kind kind, Content content) : kind_(kind), content_(std::move(content)) {}
  void require(Kind kind) const;
  void take_in(const Value& part);

  Kind kind_ = Kind::undefined;
  int depth_ = 0;
  std::size_t weight_ = empty_weight;
  Content content_;
};

}  // namespace halftune::jinja
