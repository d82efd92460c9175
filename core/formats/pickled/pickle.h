#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/byte_reader.h"

// A pickle as plain data. Nothing is imported or called: a global stays two names, and a call stays a note
// of what would have been called.
namespace halftune {

inline constexpr std::uint64_t most_pickle_instructions = 5'000'000;
inline constexpr std::uint64_t largest_pickle_stack = 1'000'000;
inline constexpr std::uint64_t largest_pickle_memo = 1'000'000;
inline constexpr std::uint64_t deepest_pickle = 1'000;

// Values name each other by their place in one list, so no cycle or chain of them is ever a recursion.
using PickleId = std::uint32_t;

struct PickleValue {
  enum class Kind { none, opaque, integer, text, sequence, dict, global, call, persistent };

  Kind kind = Kind::opaque;
  std::int64_t integer = 0;
  std::string_view text;
  PickleId first = 0;   // a global's module, a call's function, a persistent reference's id
  PickleId second = 0;  // a global's name, a call's arguments
  // Of a sequence. A dict has keys and values in turn, and so has a call whose result was filled like one.
  std::vector<PickleId> items;
};

struct Pickle {
  std::vector<PickleValue> values;
  PickleId root = 0;

  const PickleValue& operator[](PickleId id) const { return values[id]; }

  // A value of kind none if there is no such item.
  const PickleValue& item(const PickleValue& sequence, std::size_t index) const;

  // Empty unless the value is a global of that module.
  std::string_view name_in(std::string_view module, const PickleValue& global) const;
};

// Reads one pickle of protocol 2 to 5, whose texts point into the reader's bytes. Throws InputError.
Pickle read_pickle(ByteReader& reader);

}  // namespace halftune
