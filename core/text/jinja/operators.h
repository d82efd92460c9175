#pragma once

#include "text/jinja/value.h"

namespace halftune::jinja {

// `symbol` is one of + - * / // % ~ == != < <= > >= in.
Value operate(std::string_view symbol, const Value& left, const Value& right);

// Undefined if there is none.
Value item_of(const Value& subject, const Value& key);

// A bound that was left out is none.
Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace halftune::jinja
