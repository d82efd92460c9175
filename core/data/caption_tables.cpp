#include "data/caption_tables.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "data/captions.h"
#include "data/file_names.h"
#include "data/table.h"

namespace halftune {
namespace {

// Deeper ones first, so that a picture's nearest table decides.
std::vector<fs::path> tables_among(const std::vector<fs::path>& files) {
  std::vector<fs::path> tables;
  std::ranges::copy_if(files, std::back_inserter(tables), [](const fs::path& file) {
    const std::string name = ascii_lower(file.filename().string());
    return name == "metadata.jsonl" || name == "metadata.csv";
  });
  std::ranges::stable_sort(tables, std::greater(),
                           [](const fs::path& table) { return std::distance(table.begin(), table.end()); });
  return tables;
}

void note_nearest_tables(const std::vector<fs::path>& tables, std::vector<ListedPicture>& pictures) {
  std::unordered_map<std::string, fs::path> by_folder;
  for (const fs::path& table : tables) by_folder.try_emplace(table.parent_path(), table);
  for (ListedPicture& picture : pictures) {
    for (fs::path above = picture.path; picture.table.empty() && above.has_relative_path();) {
      above = above.parent_path();
      if (const auto found = by_folder.find(above); found != by_folder.end()) picture.table = found->second;
    }
  }
}

class RowMatcher {
 public:
  RowMatcher(const fs::path& folder, std::vector<ListedPicture>& pictures)
      : folder_(folder), pictures_(pictures) {
    std::unordered_map<std::string, int> with_stem;
    for (std::size_t number = 0; number < pictures.size(); ++number) {
      names_.add(pictures[number].name, number);
      ++with_stem[without_extension(pictures[number].name)];
    }
    for (std::size_t number = 0; number < pictures.size(); ++number) {
      const std::string stem = without_extension(pictures[number].name);
      if (with_stem[stem] == 1) {
        stems_.add(stem, number);
      } else if (ListedPicture& picture = pictures[number];
                 !picture.table.empty() && picture.caption.empty()) {
        // An edit of a.jpg's caption must not replace that of a.png.
        picture.caption_file = picture.path.native() + ".txt";
      }
    }
  }

  void match(const fs::path& table, const std::vector<TableRow>& rows, std::vector<std::string>& warnings) {
    const fs::path place = fs::path(name_inside(folder_, table)).parent_path();
    std::vector<std::string> unknown;
    std::vector<std::string> repeated;
    for (const TableRow& row : rows) {
      const auto number = find(place, row.cells[0]);
      if (!number || pictures_[*number].table_line != 0) {
        (number ? repeated : unknown).push_back(concat("line ", row.line, " (", excerpt(row.cells[0]), ")"));
      }
      if (number && pictures_[*number].table_caption.empty()) take(*number, table, row);
    }
    add_grouped_warning(warnings, table, "rows name no picture", unknown,
                        "Write each path as it is from this table's folder.");
    add_grouped_warning(warnings, table, "rows name a picture again, whose first caption counts", repeated,
                        "Keep one row for each.");
  }

 private:
  std::optional<std::size_t> find(const fs::path& place, const std::string& written) const {
    constexpr std::size_t longest_path = 4096;
    if (written.empty() || written.size() > longest_path) return std::nullopt;
    std::string with_slashes = written;
    std::ranges::replace(with_slashes, '\\', '/');
    for (const std::string& spelling : {written, with_slashes}) {
      fs::path path = (place / spelling).lexically_normal();
      if (path.is_absolute()) path = path.lexically_relative(fs::absolute(folder_).lexically_normal());
      if (const auto number = names_.find(path)) return number;
      if (const auto number = stems_.find(path)) return number;
    }
    return std::nullopt;
  }

  void take(std::size_t number, const fs::path& table, const TableRow& row) {
    ListedPicture& picture = pictures_[number];
    const std::string& text = row.cells[1];
    picture.table = table;
    picture.table_line = row.line;
    if (text.size() <= most_caption_bytes) {
      picture.table_caption = tidy_caption(text);
    } else if (picture.caption.empty() && picture.problem.empty()) {
      picture.problem = concat(table.string(), ", line ", row.line, ": ", caption_too_long(text.size()));
    }
  }

  const fs::path& folder_;
  std::vector<ListedPicture>& pictures_;
  NameIndex names_;
  NameIndex stems_;
};

}  // namespace

void read_caption_tables(const fs::path& folder, const std::vector<fs::path>& files,
                         const std::string& encoding, std::vector<ListedPicture>& pictures,
                         std::vector<std::string>& warnings) {
  const std::vector<ColumnNames> columns = {
      {"file_name", "filename", "file_path", "image_path", "image", "file", "path"},
      {"text", "caption", "prompt", "captions", "description", "tags"}};
  const std::vector<fs::path> tables = tables_among(files);
  if (tables.empty()) return;
  note_nearest_tables(tables, pictures);
  RowMatcher matcher(folder, pictures);
  std::vector<std::pair<fs::path, std::string>> failures;
  for (const fs::path& path : tables) {
    try {
      const Table table = read_table(path, columns, encoding);
      if (table.found[1].size() > 1) {
        add_grouped_warning(warnings, path, "of several caption columns, the first of these counts",
                            table.found[1], "Rename those that hold no captions.");
      }
      matcher.match(path, table.rows, warnings);
    } catch (const InputError& error) {
      failures.emplace_back(path.parent_path(), error.what());
    }
  }

  std::unordered_set<std::string> folders_in_need;
  for (const ListedPicture& picture : pictures) {
    if (picture.written_caption().empty()) folders_in_need.insert(picture.table.parent_path());
  }
  for (const auto& [place, message] : failures) {
    if (folders_in_need.contains(place))
      throw InputError(message, " If it holds no captions, rename the file.");
    warnings.push_back(message + " No picture needs this table, so it is passed over.");
  }
}

}  // namespace halftune
