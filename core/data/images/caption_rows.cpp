#include "data/images/caption_rows.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "data/file_names.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

const ColumnNames& image_column_names() {
  static const ColumnNames names = {
      "file_name", "filename",        "file_path",      "image_path", "image",      "file",
      "path",      "image_file_name", "image_filename", "image_name", "image_file", "filepath",
      "img",       "img_path",        "target"};
  return names;
}

const ColumnNames& caption_column_names() {
  static const ColumnNames names = {"text", "caption", "prompt", "captions", "description", "tags"};
  return names;
}

// A list, as of tags, gives a line for each item.
std::string caption_cell(const std::string& column, const RecordJson& value) {
  if (value.is_object()) throw InputError("holds an object under \"", column, "\". Put a text there.");
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  if (!value.is_array()) return value.is_null() ? "" : value.dump();
  std::string lines;
  for (const RecordJson& item : value) lines += (lines.empty() ? "" : "\n") + caption_cell(column, item);
  return lines;
}

class RowGatherer {
 public:
  RowGatherer(const fs::path& path, std::string own_image) : path_(path), own_image_(std::move(own_image)) {}

  void take(std::int64_t line, const RecordJson& object) {
    if (!own_image_.empty() || !is_index(object)) return take_record(line, object, own_image_);
    for (const auto& [image, entry] : object.items()) {
      RecordJson record = entry.is_object() ? entry : RecordJson{{"caption", entry}};
      // kohya trains on both.
      if (record.contains("tags")) {
        record["caption"] = RecordJson::array({record.value("caption", RecordJson()), record.at("tags")});
        record.erase("tags");
      }
      take_record(line, record, image);
    }
  }

  CaptionRows finish() && {
    CaptionRows table{.rows = std::move(rows_)};
    if (table.rows.empty()) return table;
    table.caption_columns = present(caption_column_names());
    const auto names_one = [](const CaptionRow& row) { return !row.image.empty(); };
    if (std::ranges::none_of(table.rows, names_one) && present(image_column_names()).empty())
      refuse_without(image_column_names(), table.rows.front().line);
    // A table of controls or masks needs no captions.
    const auto names_companion = [](const auto& cell) { return looks_like_image(cell.second); };
    if (table.caption_columns.empty() && std::ranges::none_of(table.rows.front().others, names_companion))
      refuse_without(caption_column_names(), table.rows.front().line);
    return table;
  }

 private:
  bool is_index(const RecordJson& object) const {
    if (extension_of(path_) != ".json") return false;
    bool holds_records = true;
    for (const auto& [key, entry] : object.items()) {
      if (looks_like_image(key)) return true;
      if (std::ranges::count(image_column_names(), column_key(key)) > 0 && entry.is_string() &&
          looks_like_image(entry.get<std::string>())) {
        return false;
      }
      holds_records = holds_records && (entry.is_object() || entry.is_string()) &&
                      std::ranges::count(caption_column_names(), column_key(key)) == 0;
    }
    return holds_records;
  }

  void take_record(std::int64_t line, const RecordJson& object, const std::string& image) {
    std::map<std::string, const RecordJson*> cells;
    for (const auto& [key, value] : object.items())
      cells.emplace(*columns_.insert(column_key(key)).first, &value);
    const auto take_first = [&](const ColumnNames& names) {
      const auto name =
          std::ranges::find_if(names, [&](const std::string& one) { return cells.contains(one); });
      return name == names.end() ? "" : caption_cell(*name, *cells.extract(*name).mapped());
    };
    CaptionRow row{.line = line, .image = image};
    if (image.empty()) row.image = take_first(image_column_names());
    row.caption = take_first(caption_column_names());
    for (const auto& [column, value] : cells) {
      // A table's further caption columns are named in caption_columns.
      if (value->empty() || (own_image_.empty() && std::ranges::count(caption_column_names(), column) > 0))
        continue;
      const std::string text = value->is_string() ? caption_cell(column, *value) : value->dump();
      if (!text.empty()) row.others.emplace(column, text);
    }
    rows_.push_back(std::move(row));
  }

  ColumnNames present(ColumnNames names) const {
    std::erase_if(names, [&](const std::string& name) { return !columns_.contains(name); });
    return names;
  }

  [[noreturn]] void refuse_without(const ColumnNames& names, std::int64_t line) const {
    refuse_missing_column(concat(path_.string(), ", ", place_word(path_), " ", line), names,
                          {columns_.begin(), columns_.end()});
  }

  const fs::path& path_;
  std::string own_image_;
  std::vector<CaptionRow> rows_;
  std::set<std::string> columns_;
};

}  // namespace

CaptionRows read_caption_rows(const fs::path& path, const std::string& encoding,
                              const std::string& own_image) {
  if (std::error_code unknown; fs::file_size(path, unknown) > most_table_bytes && !unknown) {
    throw InputError(path.string(), ": is too large, as a table may have ", most_table_bytes >> 20U,
                     " MiB. Split it, or take out the columns that are not needed.");
  }
  RowGatherer gatherer(path, own_image);
  TextTakers takers{.columns = image_column_names()};
  takers.columns.insert(takers.columns.end(), caption_column_names().begin(), caption_column_names().end());
  takers.document = [&](std::string_view) {
    throw InputError(path.string(), ": is not a table. Save it as CSV.");
  };
  takers.record = [&](std::int64_t line, const RecordJson& object) { gatherer.take(line, object); };
  CorpusFile file{.path = path};
  read_text_file(file, encoding, takers);
  return std::move(gatherer).finish();
}

}  // namespace halftune
