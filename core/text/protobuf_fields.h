#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace halftune {

struct ProtobufField {
  std::uint64_t number = 0;
  std::uint64_t value = 0;  // of an integer, or the bits of a float
  std::string_view bytes;   // of a string, or of an inner message
};

// Unset if the bytes are not a whole protobuf message.
std::optional<std::vector<ProtobufField>> protobuf_fields(std::string_view message);

}  // namespace halftune
