#include <array>
#include <vector>

#include "text/unicode.h"
#include "text/vocabulary.h"

namespace halftune {
namespace {

struct ByteAlphabet {
  static constexpr char32_t first_stand_in = 0x100;
  std::array<std::string, 256> spellings;
  std::vector<unsigned char> invisible;

  ByteAlphabet() {
    for (char32_t code = 0; code < first_stand_in; ++code) {
      const auto byte = static_cast<unsigned char>(code);
      const bool visible = is_visible_byte(byte);
      spellings[byte] = utf8_of(visible ? code : first_stand_in + static_cast<char32_t>(invisible.size()));
      if (!visible) invisible.push_back(byte);
    }
  }
};

const ByteAlphabet& byte_alphabet() {
  static const ByteAlphabet alphabet;
  return alphabet;
}

}  // namespace

bool is_visible_byte(unsigned char byte) {
  return (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
}

const std::string& spelling_of_byte(unsigned char byte) { return byte_alphabet().spellings[byte]; }

std::optional<std::string> bytes_spelled_by(std::string_view text) {
  const std::vector<unsigned char>& invisible = byte_alphabet().invisible;
  std::string bytes;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (code < ByteAlphabet::first_stand_in) {
      if (!is_visible_byte(static_cast<unsigned char>(code))) return std::nullopt;
      bytes += static_cast<char>(code);
    } else {
      if (code - ByteAlphabet::first_stand_in >= invisible.size()) return std::nullopt;
      bytes += static_cast<char>(invisible[code - ByteAlphabet::first_stand_in]);
    }
    text.remove_prefix(size);
  }
  return bytes;
}

}  // namespace halftune
