#include "text/protobuf_fields.h"

namespace halftune {
namespace {

std::optional<std::uint64_t> take_varint(std::string_view& message) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !message.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(message.front());
    message.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> take_little_endian(std::string_view& message, std::size_t size) {
  if (message.size() < size) return std::nullopt;
  std::uint64_t value = 0;
  for (std::size_t at = size; at > 0; --at) value = value << 8U | static_cast<unsigned char>(message[at - 1]);
  message.remove_prefix(size);
  return value;
}

}  // namespace

std::optional<std::vector<ProtobufField>> protobuf_fields(std::string_view message) {
  constexpr std::uint64_t varint = 0, eight_bytes = 1, counted = 2, four_bytes = 5;
  std::vector<ProtobufField> fields;
  while (!message.empty()) {
    const std::uint64_t key = take_varint(message).value_or(0), number = key >> 3U, form = key & 7U;
    std::optional<std::uint64_t> value;
    if (form == varint || form == counted) value = take_varint(message);
    if (form == eight_bytes || form == four_bytes)
      value = take_little_endian(message, form == four_bytes ? 4 : 8);
    if (number == 0 || !value || (form == counted && *value > message.size())) return std::nullopt;
    fields.push_back({number, *value, message.substr(0, form == counted ? *value : 0)});
    message.remove_prefix(fields.back().bytes.size());
  }
  return fields;
}

}  // namespace halftune
