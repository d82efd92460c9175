#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "data/images/listing_steps.h"
#include "data/images/row_matcher.h"

namespace halftune {
namespace {

bool is_text_table(const fs::path& file) {
  constexpr std::array extensions = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"};
  return std::ranges::count(extensions, extension_of(file)) > 0;
}

// Any other table has to prove itself by its rows.
bool is_named_for_captions(const fs::path& file) {
  const std::string stem = ascii_lower(file.stem().string());
  const std::string extension = extension_of(file);
  return (is_text_table(file) || extension == ".parquet" || extension == ".xlsx") &&
         ((stem == "metadata" && extension != ".json") || stem == "captions" || stem.starts_with("meta_cap"));
}

// Deeper ones first, so that an image's nearest table decides. kohya's later files hold its cleaned
// captions.
auto table_rank(const fs::path& table) {
  constexpr std::array best = {"metadata", "meta_lat", "meta_clean"};
  return std::tuple(-std::distance(table.begin(), table.end()),
                    std::ranges::find(best, ascii_lower(table.stem().string())) - best.begin());
}

// The folder above may be one of downloads, whose large tables are not worth reading whole.
bool speaks_of_images(const fs::path& table) {
  const std::string opening = ascii_lower(opening_of(table));
  constexpr std::array signs = {"caption", "\"tags\"", "image", "file_name", ".jp", ".png", ".webp"};
  return std::ranges::any_of(signs,
                             [&](const char* sign) { return opening.find(sign) != std::string::npos; });
}

bool lacks_caption(const ListedImage& image) { return image.written_caption().empty(); }

class TableReader {
 public:
  TableReader(const fs::path& folder, const std::string& encoding, std::vector<ListedImage>& images,
              std::vector<std::string>& warnings)
      : folder_(folder),
        encoding_(encoding),
        images_(images),
        warnings_(warnings),
        matcher_(folder, images) {}

  // As a.json or a.jpg.json is for a.jpg.
  std::optional<std::size_t> owner_of(const fs::path& file) const {
    if (extension_of(file) != ".json" || is_named_for_captions(file)) return std::nullopt;
    return matcher_.find(file, file.stem());
  }

  // Each of these returns whether the file is accounted for.
  bool read_own_file(const fs::path& file, std::size_t number) {
    try {
      const CaptionRows content = read_caption_rows(file, encoding_, images_[number].name);
      if (content.rows.size() != 1 || content.rows.front().caption.empty()) return false;
      const CaptionRow& row = content.rows.front();
      // Google Photos exports a private note, not a caption.
      if (row.others.contains("phototakentime")) return false;
      matcher_.take_caption(number, file, row);
      for (const auto& [field, cell] : row.others) {
        if (!is_bookkeeping_column(field) && matcher_.find(file, cell) != number)
          unused_fields_.insert(field);
      }
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  bool read_table(const fs::path& table) {
    const bool named = is_named_for_captions(table);
    try {
      const CaptionRows content = read_caption_rows(table, encoding_);
      if (!named && std::ranges::none_of(content.rows, [&](const CaptionRow& row) {
            return matcher_.find(table, row.image) || matcher_.find_by_name(table, row.image);
          })) {
        return false;
      }
      matcher_.match(table, content, warnings_);
    } catch (const InputError& error) {
      if (!named) {
        warn_unread(error);
        return true;
      }
      failures_.emplace_back(table, error.what());
    }
    by_folder_.try_emplace(table.parent_path(), table);
    return true;
  }

  // People often choose images/, and not the folder that holds it and its table.
  void read_tables_above() {
    if (!by_folder_.empty()) return;
    std::error_code unknown;
    const bool is_needed = std::ranges::any_of(images_, lacks_caption);
    std::vector<fs::path> tables;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "..", unknown)) {
      const fs::path& file = entry.path();
      if (is_named_for_captions(file) || (is_needed && is_text_table(file) && speaks_of_images(file)))
        tables.push_back(file);
    }
    std::ranges::sort(tables, {}, [](const fs::path& table) {
      return std::tuple(!is_named_for_captions(table), table_rank(table), table);
    });
    for (const fs::path& table : tables) read_table_above(table);
  }

  void finish() {
    add_grouped_warning(warnings_, folder_, "fields of the images' own JSON files are not used",
                        {unused_fields_.begin(), unused_fields_.end()},
                        "Put whatever should train into the caption.");
    std::set<fs::path> folders_in_need;
    for (ListedImage& image : images_) {
      for (fs::path above = image.path; image.table.empty() && above.has_relative_path();) {
        above = above.parent_path();
        if (const auto found = by_folder_.find(above); found != by_folder_.end()) image.table = found->second;
      }
    }
    matcher_.remove_untrained(warnings_);
    for (const ListedImage& image : images_) {
      if (lacks_caption(image)) folders_in_need.insert(image.table.parent_path());
    }
    for (const auto& [table, message] : failures_) {
      if (folders_in_need.contains(table.parent_path()))
        throw InputError(message, " If it holds no captions, rename the file.");
      warnings_.push_back(message + " No image needs this table, so it is passed over.");
    }
  }

 private:
  void read_table_above(const fs::path& table) {
    try {
      const CaptionRows content = read_caption_rows(table, encoding_);
      const auto names_any = [&](auto find) {
        return std::ranges::any_of(content.rows, [&](const CaptionRow& row) {
          return (matcher_.*find)(table, row.image).has_value();
        });
      };
      if (names_any(&RowMatcher::find)) return matcher_.match(table, content, warnings_);
      if (std::ranges::none_of(images_, lacks_caption) || !names_any(&RowMatcher::find_by_name)) return;
      warnings_.push_back(concat(table.string(),
                                 ": lies outside the dataset, and seems to hold its captions. ",
                                 "To train on them, move it into ", folder_.string(), "."));
    } catch (const InputError& error) {
      const bool is_about_them = is_named_for_captions(table) ||
                                 opening_of(table).find(own_name(folder_) + "/") != std::string::npos;
      if (is_about_them && std::ranges::any_of(images_, lacks_caption)) warn_unread(error);
    }
  }

  void warn_unread(const InputError& error) {
    warnings_.push_back(concat(error.what(), " Until then, no caption is taken from this file."));
  }

  const fs::path& folder_;
  const std::string& encoding_;
  std::vector<ListedImage>& images_;
  std::vector<std::string>& warnings_;
  RowMatcher matcher_;
  std::map<fs::path, fs::path> by_folder_;
  std::set<std::string> unused_fields_;
  std::vector<std::pair<fs::path, std::string>> failures_;
};

}  // namespace

void read_caption_tables(const fs::path& folder, std::vector<fs::path>& files, const std::string& encoding,
                         std::vector<ListedImage>& images, std::vector<std::string>& warnings) {
  TableReader reader(folder, encoding, images, warnings);
  std::ranges::stable_sort(files, {}, table_rank);
  std::erase_if(files, [&](const fs::path& file) {
    return (is_text_table(file) || is_named_for_captions(file)) && !reader.owner_of(file) &&
           reader.read_table(file);
  });
  std::erase_if(files, [&](const fs::path& file) {
    const std::optional<std::size_t> owner = reader.owner_of(file);
    return owner && reader.read_own_file(file, *owner);
  });
  std::ranges::sort(files);
  reader.read_tables_above();
  reader.finish();
}

}  // namespace halftune
