#include "data/images/row_matcher.h"

#include <algorithm>
#include <string_view>

#include "base/strings.h"
#include "data/file_names.h"
#include "data/images/captions.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

bool has_any_word(const std::string& column, std::string_view words) {
  const std::vector<std::string> own = split(column, '_');
  return std::ranges::any_of(split(words, ' '),
                             [&](const std::string& word) { return std::ranges::count(own, word) > 0; });
}

// By its own cell, or else by the table's name, as in test.csv.
bool is_for_testing(const fs::path& table, const CaptionRow& row) {
  const auto cell = row.others.find("split");
  const std::string split_name = cell == row.others.end() ? table.stem().string() : cell->second;
  const std::vector<std::string> words = words_of_name(split_name);
  // flux_dev is a model.
  return (!words.empty() && words.front() == "dev") ||
         has_any_word(join(words, "_"), "test testing val valid validation eval");
}

}  // namespace

bool is_bookkeeping_column(const std::string& column) {
  return column.empty() ||
         has_any_word(column,
                      "id idx index unnamed: key uuid width height size resolution format url source "
                      "license licence author date time created hash md5 sha256 seed npz split");
}

RowMatcher::RowMatcher(const fs::path& folder, std::vector<ListedImage>& images)
    : folder_(folder), images_(images) {
  std::unordered_map<std::string, int> with_stem;
  for (std::size_t number = 0; number < images.size(); ++number) {
    const fs::path name = images[number].name;
    names_.add(name, number);
    ++with_stem[without_extension(name)];
    for (const fs::path& own : {name.filename(), name.stem()})
      by_file_name_[loose_name(own)].push_back(number);
  }
  for (std::size_t number = 0; number < images.size(); ++number) {
    const std::string stem = without_extension(images[number].name);
    if (with_stem[stem] == 1) stems_.add(stem, number);
  }
}

std::optional<std::size_t> RowMatcher::find(const fs::path& table, const std::string& written) const {
  constexpr std::size_t longest_path = 4096;
  if (written.empty() || written.size() > longest_path) return std::nullopt;
  const fs::path place = fs::path(name_inside(folder_, table)).parent_path();
  const fs::path whole = fs::absolute(folder_).lexically_normal();
  for (const std::string& spelling : {written, replace_all(written, "\\", "/")}) {
    const fs::path path = (whole / place / spelling).lexically_normal().lexically_relative(whole);
    if (const auto number = names_.find(path)) return number;
    if (const auto number = stems_.find(path)) return number;
  }
  return std::nullopt;
}

std::optional<std::size_t> RowMatcher::find_by_name(const fs::path& table, const std::string& written) const {
  const std::string path = replace_all(written, "\\", "/");
  const bool from_another_machine = path.starts_with('/') || path.find(":/") == 1;
  // test/a.png is not train/a.png.
  if (path.find('/') != std::string::npos && !from_another_machine) return std::nullopt;
  const auto named = by_file_name_.find(loose_name(path.substr(path.rfind('/') + 1)));
  if (named == by_file_name_.end()) return std::nullopt;
  const std::string place = fs::path(name_inside(folder_, table)).parent_path();
  std::vector<std::size_t> numbers = named->second;
  std::erase_if(numbers, [&](std::size_t number) {
    const std::string& name = images_[number].name;
    return !place.empty() && place != ".." && !name.starts_with(place + "/");
  });
  if (numbers.size() > 1) {
    std::erase_if(numbers, [&](std::size_t number) {
      const std::string name = "/" + images_[number].name;
      return !path.ends_with(name) && !path.ends_with(without_extension(name));
    });
  }
  return numbers.size() == 1 ? std::optional(numbers.front()) : std::nullopt;
}

void RowMatcher::match(const fs::path& table, const CaptionRows& content,
                       std::vector<std::string>& warnings) {
  // A table above the dataset may describe its neighbours too.
  const bool is_outside = name_inside(folder_, table).starts_with("../");
  std::vector<std::optional<std::size_t>> exact;
  exact.reserve(content.rows.size());
  for (const CaptionRow& row : content.rows) exact.push_back(find(table, row.image));
  const std::set<std::optional<std::size_t>> claimed(exact.begin(), exact.end());

  std::vector<std::string> unknown;
  std::vector<std::string> repeated;
  std::set<std::string> unused_columns;
  for (std::size_t index = 0; const CaptionRow& row : content.rows) {
    std::optional<std::size_t> number = exact[index++];
    if (!number && !is_outside) {
      number = find_by_name(table, row.image);
      if (claimed.contains(number)) number.reset();
    }
    const auto shown = [&] {
      return concat(place_word(table), " ", row.line, " (", excerpt(row.image), ")");
    };
    if (!number) {
      if (!is_outside) unknown.push_back(shown());
      continue;
    }
    const ListedImage& image = images_[*number];
    if (image.table_line != 0 &&
        (image.table == table ||
         (!row.caption.empty() && image.table_caption != tidy_caption(row.caption)))) {
      repeated.push_back(shown());
    }
    take_caption(*number, table, row);
    (is_for_testing(table, row) ? for_testing_ : for_training_).insert(image.name);
    for (const auto& [column, cell] : row.others) {
      if (!take_companion(*number, table, column, cell) && !is_bookkeeping_column(column))
        unused_columns.insert(column);
    }
  }
  if (std::ranges::all_of(content.rows, [](const CaptionRow& row) { return row.caption.empty(); })) {
    add_grouped_warning(warnings, table, "no row has a caption", content.caption_columns,
                        "Fill that column in.");
  } else if (content.caption_columns.size() > 1) {
    add_grouped_warning(warnings, table, "of several caption columns, the first of these counts",
                        content.caption_columns, "Rename those that hold no captions.");
  }
  add_grouped_warning(warnings, table, "columns are not used", {unused_columns.begin(), unused_columns.end()},
                      "Put whatever should train into the caption.");
  add_grouped_warning(warnings, table, "rows name no image", unknown,
                      "Write each path as it is from this table's folder.");
  add_grouped_warning(warnings, table, "rows name an image again, whose first caption counts", repeated,
                      "Keep one row for each.");
}

void RowMatcher::take_caption(std::size_t number, const fs::path& table, const CaptionRow& row) {
  ListedImage& image = images_[number];
  if (!image.table_caption.empty()) return;
  image.table = table;
  image.table_line = row.line;
  // An edit of a.jpg's caption must not replace that of a.png.
  if (image.caption.empty() && stems_.find(without_extension(image.name)) != number)
    image.caption_file = image.path.native() + ".txt";
  if (row.caption.size() <= most_caption_bytes) {
    image.table_caption = tidy_caption(row.caption);
  } else if (image.caption.empty() && image.problem.empty()) {
    image.problem = concat(table.string(), ", ", place_word(table), " ", row.line, ": ",
                           caption_too_long(row.caption.size()));
  }
}

// False unless the cell is used, or only names the image again.
bool RowMatcher::take_companion(std::size_t number, const fs::path& table, const std::string& column,
                                const std::string& cell) {
  if (!looks_like_image(cell) || cell.find("://") != std::string::npos) return false;
  const std::optional<std::size_t> listed = find(table, cell);
  if (listed == number) return true;
  const fs::path file = listed ? images_[*listed].path
                               : (table.parent_path() / replace_all(cell, "\\", "/")).lexically_normal();
  if (listed) companions_.insert(file);
  std::error_code absent;
  const bool is_mask = has_any_word(column, "mask masks");
  const bool is_control = has_any_word(column, "conditioning condition cond control controlnet hint guide") ||
                          (has_any_word(column, "source input canny edge edges depth pose sketch scribble") &&
                           fs::exists(file, absent));
  fs::path& companion = is_mask ? images_[number].mask : images_[number].control;
  if (!is_mask && !is_control) return false;
  if (companion.empty()) companion = file;
  return companion == file;
}

void RowMatcher::remove_untrained(std::vector<std::string>& warnings) {
  // Whoever names a folder that holds only such a split means to train on it.
  std::erase_if(for_testing_, [&](const std::string& name) {
    return for_training_.empty() || for_training_.contains(name);
  });
  add_grouped_warning(warnings, folder_, "images of splits that are not for training are left out",
                      {for_testing_.begin(), for_testing_.end()},
                      "To train on them, move their rows to the split train.");
  std::erase_if(images_, [&](const ListedImage& image) {
    return for_testing_.contains(image.name) || (image.table_line == 0 && companions_.contains(image.path));
  });
}

}  // namespace halftune
