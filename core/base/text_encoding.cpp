#include "base/text_encoding.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/utf8.h"

namespace halftune {
namespace {

using Converter = std::unique_ptr<UConverter, decltype(&ucnv_close)>;

// It stops at bytes that mean nothing. Null for an unknown name.
Converter strict_converter(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  Converter converter(ucnv_open(encoding.c_str(), &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  return converter;
}

struct Conversion {
  std::string text;  // up to the first fault
  bool whole = false;
};

Conversion convert_text(std::string_view bytes, const std::string& from, const std::string& to = "UTF-8") {
  if (bytes.empty()) return {.whole = true};
  const Converter source = strict_converter(from);
  const Converter target = strict_converter(to);
  if (!source || !target) throw InputError("No encoding is called \"", source ? to : from, "\".");
  Conversion result;
  result.text.reserve(bytes.size());
  std::array<UChar, 1024> pivot{};
  std::array<char, 4096> piece{};
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
  const char* next = bytes.data();
  UErrorCode status = U_BUFFER_OVERFLOW_ERROR;
  while (status == U_BUFFER_OVERFLOW_ERROR) {
    status = U_ZERO_ERROR;
    char* end = piece.data();
    ucnv_convertEx(target.get(), source.get(), &end, piece.data() + piece.size(), &next,
                   bytes.data() + bytes.size(), pivot.data(), &pivot_source, &pivot_target,
                   pivot.data() + pivot.size(), /*reset=*/0, /*flush=*/1, &status);
    result.text.append(piece.data(), end);
  }
  result.whole = status <= U_ZERO_ERROR;
  if (result.whole) return result;
  // What came just before the fault is still on its way.
  status = U_ZERO_ERROR;
  char* end = piece.data();
  const UChar* waiting = pivot_source;
  ucnv_fromUnicode(target.get(), &end, piece.data() + piece.size(), &waiting, pivot_target, nullptr,
                   /*flush=*/1, &status);
  result.text.append(piece.data(), end);
  return result;
}

// Old folders hold newer files, and captions are saved as UTF-8. Read in a code page, each of their letters
// falls into several. A word of GBK that happens to be well-formed UTF-8 has no fewer letters that way.
bool is_rather_utf8(std::string_view bytes, const Conversion& as_named) {
  return (!as_named.whole || character_count(bytes) < character_count(as_named.text)) && is_utf8(bytes);
}

void unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  bool after_return = false;
  for (const char letter : text) {
    if (letter != '\n' || !after_return) text[kept++] = letter == '\r' ? '\n' : letter;
    after_return = letter == '\r';
  }
  text.resize(kept);
}

// Binary data and unmarked UTF-16 can be well-formed, but abound in control characters. A text may have a few
// strays, colour codes, or zeros at its end. npos: it is text.
std::size_t start_of_binary(std::string_view text) {
  const auto is_stray = [](unsigned char byte) {
    return byte < '\t' || (byte > '\r' && byte < ' ' && byte != '\x1B');
  };
  text = text.substr(0, text.find_last_not_of(std::string_view("\x1A\0", 2)) + 1);
  if (std::ranges::count_if(text, is_stray) <= 2 + std::ssize(text) / 50) return std::string_view::npos;
  return static_cast<std::size_t>(std::ranges::find_if(text, is_stray) - text.begin());
}

std::string decode_or_refuse(std::string_view bytes, const std::string& file, const std::string& named,
                             std::string_view remedy) {
  const std::string_view mark = byte_order_mark(bytes);
  const bool obeys_name = mark.empty() && !named.empty();
  const std::string encoding = obeys_name ? named : marked_encoding(bytes);
  Conversion result = convert_text(bytes.substr(mark.size()), encoding);
  if (obeys_name && is_rather_utf8(bytes, result)) result = {std::string(bytes), true};
  unify_line_ends(result.text);
  const std::size_t fault = result.whole ? start_of_binary(result.text) : result.text.size();
  if (fault == std::string_view::npos) return std::move(result.text);
  throw EncodingError(file, file.empty() ? "line " : ", line ",
                      1 + std::ranges::count(std::string_view(result.text).substr(0, fault), '\n'),
                      ": is not text in ", encoding, ". Save it as UTF-8", mark.empty() ? remedy : "", ".");
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& file) {
  return decode_or_refuse(bytes, file, "", "");
}

std::string decode_dataset_text(std::string_view bytes, const std::string& file,
                                const std::string& encoding) {
  return decode_or_refuse(
      bytes, file, encoding,
      R"(, or set dataset.encoding to its encoding, such as "windows-1252" or "gbk" (for init, --encoding))");
}

bool is_encoding_name(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  return ucnv_countAliases(std::string(name).c_str(), &status) > 0 && strict_converter(std::string(name));
}

std::string_view byte_order_mark(std::string_view bytes) {
  using namespace std::string_view_literals;
  for (const std::string_view mark :
       {"\xEF\xBB\xBF"sv, "\xFF\xFE\0\0"sv, "\0\0\xFE\xFF"sv, "\xFF\xFE"sv, "\xFE\xFF"sv}) {
    if (bytes.starts_with(mark)) return mark;
  }
  return {};
}

std::string marked_encoding(std::string_view bytes) {
  const std::string_view mark = byte_order_mark(bytes);
  if (mark.empty()) return "UTF-8";
  UErrorCode status = U_ZERO_ERROR;
  return ucnv_detectUnicodeSignature(mark.data(), static_cast<std::int32_t>(mark.size()), nullptr, &status);
}

std::string recode_text(std::string_view bytes, const std::string& from, const std::string& to) {
  return convert_text(bytes, from, to).text;
}

std::string printable_text(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const Conversion valid = convert_text(bytes, "UTF-8");
    bytes.remove_prefix(valid.text.size());
    text += valid.text + convert_text(bytes.substr(0, 1), "windows-1252").text;
    if (!bytes.empty()) bytes.remove_prefix(1);
  }
  return text;
}

}  // namespace halftune
