#include "data/text_reading.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/model_files.h"
#include "base/process.h"
#include "base/text_encoding.h"
#include "data/arrow_reader.h"
#include "data/file_names.h"
#include "data/text/text_files.h"

namespace halftune {
namespace {

const ArrowReader* load_arrow_reader(const fs::path& needed_for) {
  const fs::path file = plugin_path("arrow-reader.so");
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* reader = library == nullptr ? nullptr : ::dlsym(library, "halftune_arrow_reader");
  if (reader != nullptr) return static_cast<const ArrowReader*>(reader);
  const std::string cause = concat(::dlerror());
  throw InputError(needed_for.string(), ": is read with Apache Arrow, which cannot be loaded (", cause, "). ",
                   fs::exists(file)
                       ? "Run halftune-fetch-libtorch, which fetches it, and start Halftune again."
                       : reinstall_remedy);
}

constexpr std::size_t most_text_file_bytes = std::size_t{2} << 30U;

// Loads it on first use. Throws InputError, which names the file that needs it.
const ArrowReader& arrow_reader(const fs::path& needed_for) {
  static const ArrowReader* const reader = load_arrow_reader(needed_for);
  return *reader;
}

// A file's first bytes say how it is packed, whatever it is called.
std::optional<Compression> compression_of(std::string_view bytes) {
  if (bytes.starts_with("\x1F\x8B")) return Compression::gzip;
  if (bytes.starts_with("\x28\xB5\x2F\xFD") || bytes.starts_with("\x50\x2A\x4D\x18"))
    return Compression::zstd;
  if (bytes.starts_with("\x04\x22\x4D\x18")) return Compression::lz4;
  if (bytes.starts_with("\xFD\x37zXZ")) return Compression::xz;
  if (bytes.size() >= 10 && bytes.starts_with("BZh") &&
      (bytes.substr(4, 6) == "1AY&SY" || bytes.substr(4, 6) == "\x17rE8P\x90")) {
    return Compression::bzip2;
  }
  return std::nullopt;
}

std::optional<Columnar> columnar_format_of(const fs::path& path, std::string_view bytes) {
  using namespace std::string_view_literals;
  const bool named_so = text_file_kind(path) == TextFileKind::columnar;
  if (bytes.starts_with("PAR1") && (named_so || bytes.ends_with("PAR1"))) return Columnar::parquet;
  if (bytes.starts_with("ARROW1\0\0"sv)) return Columnar::arrow_file;
  if (bytes.starts_with("\xFF\xFF\xFF\xFF")) return Columnar::arrow_stream;
  if (!named_so) return std::nullopt;
  refuse_lfs_pointer(path, bytes);
  throw InputError(path.string(),
                   ": is neither Parquet nor Arrow, whatever its name says. Download it again.");
}

void refuse_damage(const fs::path& path, const std::string& problem) {
  if (problem.empty()) return;
  throw InputError(path.string(), ": is damaged or cut short (", excerpt(printable_text(problem)),
                   "). Download or copy it again.");
}

// Notes the hash of the file as it is stored.
std::string unpacked_bytes(CorpusFile& file) {
  const auto require_room = [&](std::size_t size) {
    if (size <= most_text_file_bytes) return;
    throw InputError(file.path.string(), ": has more than ", readable_bytes(most_text_file_bytes),
                     ". Split it into several files in one folder.");
  };
  std::error_code unknown;
  if (const std::size_t size = fs::file_size(file.path, unknown); !unknown) require_room(size);
  std::string bytes = read_file(file.path);
  file.content_hash = Hasher().add(bytes).hex();
  const auto compression = compression_of(bytes);
  if (!compression) return bytes;
  std::string unpacked;
  refuse_damage(file.path,
                arrow_reader(file.path).unpack(bytes, *compression, most_text_file_bytes, unpacked));
  require_room(unpacked.size());
  return unpacked;
}

// False if it has no rows.
bool each_columnar_object(const fs::path& path, std::string_view bytes, Columnar format,
                          const TakeObject& take) {
  const ArrowReader& reader = arrow_reader(path);
  std::int64_t taken = 0;
  std::string problem;
  try {
    problem = reader.each_row(bytes, format, {parse_json_cell, [&](const RecordJson& object) {
                                                take(taken + 1, object);
                                                ++taken;
                                              }});
  } catch (const InputError& error) {
    throw InputError(path.string(), ", row ", taken + 1, ": ", error.what());
  }
  refuse_damage(path, problem);
  return taken > 0;
}

void each_csv_object(const fs::path& path, std::string_view text, const TextTakers& take) {
  each_csv_row(path, text, take.columns, [&](const std::vector<std::string>& names, TableRow row) {
    RecordJson object = RecordJson::object();
    for (std::size_t place = 0; place < names.size(); ++place)
      object.emplace(names[place], std::move(row.cells[place]));
    try {
      take.record(row.line, object);
    } catch (const InputError& error) {
      throw InputError(path.string(), ", line ", row.line, ": ", error.what());
    }
  });
}

bool is_among(const ColumnNames& columns, std::string_view name) {
  return std::ranges::find(columns, column_key(name)) != columns.end();
}

bool starts_with_record(std::string_view text, const ColumnNames& columns) {
  if (is_series_of_json(text)) return true;
  const RecordJson first = first_json_object(text);
  return std::ranges::any_of(first.items(), [&](const auto& item) { return is_among(columns, item.key()); });
}

// As a spreadsheet's "Text" formats do. A sentence may have two such words too, but goes on in longer parts.
bool starts_with_header(std::string_view text, const ColumnNames& columns) {
  constexpr std::size_t longest_header = 1024;
  const std::string_view start = trim(text.substr(0, longest_header));
  if (start.find('\n') == std::string_view::npos) return false;
  const std::string line = replace_all(std::string(start.substr(0, start.find('\n'))), "\"", "");
  return std::ranges::any_of(std::string_view(",;\t"), [&](char separator) {
    const std::vector<std::string> names = split(line, separator);
    return std::ranges::count_if(names, [&](const std::string& name) { return is_among(columns, name); }) >=
               2 &&
           std::ranges::all_of(
               names, [](const std::string& name) { return std::ranges::count(trim(name), ' ') < 2; });
  });
}

// Records are records under any name.
TextFileKind kind_of_text(const fs::path& path, std::string_view text, const ColumnNames& columns) {
  const TextFileKind named = text_file_kind(path);
  if (named == TextFileKind::json || starts_with_record(text, columns)) return TextFileKind::json;
  return named == TextFileKind::csv || starts_with_header(text, columns) ? TextFileKind::csv
                                                                         : TextFileKind::document;
}

}  // namespace

bool read_text_file(CorpusFile& file, const std::string& encoding, const TextTakers& take) {
  std::string text;
  {
    const std::string bytes = unpacked_bytes(file);
    if (const auto format = columnar_format_of(file.path, bytes)) {
      return each_columnar_object(file.path, bytes, *format, take.record);
    }
    text = plain_text(file.path, bytes, encoding);
  }
  if (trim(text).empty()) return false;
  const TextFileKind kind = kind_of_text(file.path, text, take.columns);
  if (kind == TextFileKind::json) {
    each_json_object(file.path, text, take.record);
  } else if (kind == TextFileKind::csv) {
    each_csv_object(file.path, text, take);
  } else {
    take.document(text);
  }
  return true;
}

const char* place_word(const fs::path& path) {
  return text_file_kind(path) == TextFileKind::columnar ? "row" : "line";
}

}  // namespace halftune
