#pragma once

#include "text/jinja/value.h"

// The functions, methods, filters and tests that chat templates use. Any other throws InputError.
namespace halftune::jinja {

// What a template says through raise_exception.
struct Raised : InputError {
  using InputError::InputError;
};

struct Call {
  std::string_view name;
  List arguments;  // The subject of a method, filter or test comes first.
  Entries named;

  // Given by place or by keyword. Undefined if it is not.
  Value argument(std::size_t place, std::string_view keyword = "") const;
};

// Midnight of a day such as 2027-01-31. An undefined day is the one that Llama 3 falls back on.
Value formatted_day(const Value& day, const std::string& format);

Value call_function(const Call& call);
Value call_method(const Call& call);
Value call_filter(const Call& call);
bool call_test(const Call& call);

// `symbol` is one of + - * / // % ~ == != < <= > >= in.
Value operate(std::string_view symbol, const Value& left, const Value& right);

// Undefined if there is none.
Value item_of(const Value& subject, const Value& key);

// A bound that was left out is none.
Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace halftune::jinja
