#include "data/text_reading.h"

#include "base/error.h"
#include "base/hash.h"
#include "data/plain_text.h"
#include "data/text_files.h"

namespace halftune {
namespace {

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

}  // namespace

bool read_text_file(CorpusFile& file, const std::string& encoding, const TextTakers& take) {
  if (std::error_code unknown; fs::file_size(file.path, unknown) > most_table_bytes && !unknown) {
    throw InputError(file.path.string(), ": has more than ", readable_bytes(most_table_bytes),
                     ". Split it into several files in one folder.");
  }
  const std::string bytes = read_file(file.path);
  file.content_hash = Hasher().add(bytes).hex();
  const std::string text = plain_text(file.path, bytes, encoding);
  if (trim(text).empty()) return false;
  const TextFileKind kind = text_file_kind(file.path);
  if (kind == TextFileKind::json) {
    each_json_object(file.path, text, take.record);
  } else if (kind == TextFileKind::csv) {
    each_csv_object(file.path, text, take);
  } else {
    take.document(text);
  }
  return true;
}

const char* place_word(const fs::path& /*path*/) { return "line"; }

}  // namespace halftune
