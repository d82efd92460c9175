#include <array>

#include "base/error.h"
#include "base/model_files.h"
#include "base/text_encoding.h"
#include "data/text/text_files.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

struct OtherFormat {
  std::string_view start;
  std::string_view refusal;
};

// Records that were copied from a chat or a web page come inside one. Their lines keep their numbers.
void remove_code_fence(std::string& text) {
  const std::string_view fenced = trim(text);
  if (!fenced.starts_with("```") || !fenced.ends_with("\n```")) return;
  text.erase(text.rfind("```"));
  const std::size_t start = text.find("```");
  text.erase(start, text.find('\n', start) - start);
}

}  // namespace

// A code page gives a letter to any byte, so decoding alone would pass some of these.
void refuse_other_formats(const fs::path& path, std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr auto office =
      "is a spreadsheet, a word processor's file or a ZIP archive. Save it as CSV or as plain text, or unpack it"sv;
  constexpr auto archive = "is an archive. Unpack it"sv;
  constexpr auto image = "is an image. Give text in its place"sv;
  constexpr std::array<OtherFormat, 10> formats = {
      {{"PK\x03\x04", office},
       {"\xD0\xCF\x11\xE0", office},
       {"%PDF-", "is a PDF file. Save it as plain text"},
       {"{\\rtf", "is an RTF file. Save it as plain text"},
       {"7z\xBC\xAF", archive},
       {"Rar!\x1A", archive},
       {"\x89PNG", image},
       {"\xFF\xD8\xFF", image},
       {"SQLite format 3\0"sv, "is an SQLite database. Export its table as CSV"},
       {"\x93NUMPY", "is a NumPy array. Give the text itself"}}};
  const auto refuse = [&](std::string_view refusal) {
    throw InputError(path.string(), ": is not plain text: it ", refusal, ".");
  };
  for (const OtherFormat& format : formats) {
    if (bytes.starts_with(format.start)) refuse(format.refusal);
  }
  if (bytes.size() > 512 && bytes[256] == '\0' && bytes.substr(257, 5) == "ustar") refuse(archive);
}

std::string plain_text(const fs::path& path, std::string_view bytes, const std::string& encoding) {
  refuse_lfs_pointer(path, bytes);
  refuse_other_formats(path, bytes);
  std::string text = decode_dataset_text(bytes, path.string(), encoding);
  // A file that was saved twice may have two byte order marks, and an old one may end in Ctrl-Z or zeros.
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  text.erase(text.find_last_not_of(std::string_view("\x1A\0", 2)) + 1);
  std::erase(text, '\0');
  if (const TextFileKind kind = text_file_kind(path); kind == TextFileKind::json || kind == TextFileKind::csv)
    remove_code_fence(text);
  return text;
}

}  // namespace halftune
