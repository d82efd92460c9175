#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "text/jinja/characters.h"
#include "text/jinja/printing.h"

namespace halftune::jinja {
namespace {

constexpr int deepest_value = 32;
constexpr std::size_t most_entries = 1024;

const char* kind_name(Value::Kind kind) {
  constexpr std::array names = {"something undefined", "none",   "a truth value", "a whole number",
                                "a fraction",          "a text", "a list",        "a mapping",
                                "a namespace",         "a macro"};
  return names.at(static_cast<std::size_t>(kind));
}

void put_entry(Entries& entries, const std::string& name, Value value) {
  const auto entry = std::ranges::find(entries, name, &Entries::value_type::first);
  if (entry != entries.end()) {
    entry->second = std::move(value);
    return;
  }
  if (entries.size() == most_entries) throw InputError("makes more than ", most_entries, " keys");
  entries.emplace_back(name, std::move(value));
}

}  // namespace

void require_light(std::size_t weight) {
  if (weight > heaviest_value)
    throw InputError("makes more than ", readable_bytes(heaviest_value), " of text");
}

Value Value::name_space() { return {Kind::name_space, std::make_shared<Entries>()}; }

Value::Value(std::string text) : kind_(Kind::text), weight_(empty_weight + text.size()) {
  require_light(weight_);
  content_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items) : kind_(Kind::list) {
  for (const Value& item : items) take_in(item);
  content_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Entries entries) : kind_(Kind::mapping) {
  auto distinct = std::make_shared<Entries>();
  distinct->reserve(entries.size());
  for (auto& [name, value] : entries) {
    weight_ += name.size();
    take_in(value);
    put_entry(*distinct, name, std::move(value));
  }
  content_ = std::move(distinct);
}

void Value::take_in(const Value& part) {
  if (part.is(Kind::name_space)) throw InputError("puts a namespace inside another value");
  depth_ = std::max(depth_, part.depth_ + 1);
  if (depth_ > deepest_value) throw InputError("nests values more than ", deepest_value, " levels deep");
  require_light(weight_ += part.weight_);
}

void Value::require(Kind kind) const {
  if (!is(kind)) throw InputError("has ", kind_name(kind_), " where ", kind_name(kind), " is needed");
}

std::int64_t Value::integer() const {
  if (!is(Kind::boolean)) require(Kind::integer);
  return std::get<std::int64_t>(content_);
}

double Value::number() const {
  return is(Kind::real) ? std::get<double>(content_) : static_cast<double>(integer());
}

const std::string& Value::text() const {
  require(Kind::text);
  return *std::get<std::shared_ptr<const std::string>>(content_);
}

const List& Value::list() const {
  require(Kind::list);
  return *std::get<std::shared_ptr<const List>>(content_);
}

const Entries& Value::entries() const {
  require(Kind::mapping);
  return *std::get<std::shared_ptr<Entries>>(content_);
}

const Statement& Value::definition() const {
  require(Kind::macro);
  return *std::get<const Statement*>(content_);
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is(Kind::text)) return !text().empty();
  if (is(Kind::list)) return !list().empty();
  if (is(Kind::mapping)) return !entries().empty();
  return !is(Kind::undefined) && !is(Kind::none);
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) return number() == other.number();
  if (kind_ != other.kind_) return false;
  if (is(Kind::text)) return text() == other.text();
  if (is(Kind::list)) return list() == other.list();
  if (is(Kind::mapping)) {
    return entries().size() == other.entries().size() &&
           std::ranges::all_of(entries(), [&](const auto& entry) {
             return std::ranges::find(other.entries(), entry) != other.entries().end();
           });
  }
  return content_ == other.content_;
}

Value Value::member(std::string_view name) const {
  if (is(Kind::undefined)) throw InputError("asks for \"", name.substr(0, 80), "\" of something undefined");
  if (!is(Kind::mapping) && !is(Kind::name_space)) return {};
  for (const auto& [key, value] : *std::get<std::shared_ptr<Entries>>(content_)) {
    if (key == name) return value;
  }
  return {};
}

void Value::set_member(const std::string& name, Value value) const {
  require(Kind::name_space);
  if (value.is(Kind::name_space)) throw InputError("puts a namespace inside another");
  put_entry(*std::get<std::shared_ptr<Entries>>(content_), name, std::move(value));
}

List Value::items() const {
  List items;
  if (is(Kind::text)) {
    require_light(text().size() * empty_weight);
    for (std::string_view rest = text(); !rest.empty(); rest.remove_prefix(items.back().text().size())) {
      items.emplace_back(std::string(head_of(rest)));
    }
  } else if (is(Kind::mapping)) {
    for (const auto& entry : entries()) items.emplace_back(entry.first);
  } else if (!is(Kind::undefined)) {
    items = list();
  }
  return items;
}

std::string Value::printed() const {
  if (is(Kind::undefined)) return "";
  if (is(Kind::none)) return "None";
  if (is(Kind::boolean)) return is_true() ? "True" : "False";
  if (is(Kind::integer)) return std::to_string(integer());
  return is(Kind::text) ? text() : represented(*this);
}

}  // namespace halftune::jinja
