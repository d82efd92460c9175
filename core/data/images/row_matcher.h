#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/file_names.h"
#include "data/images/caption_rows.h"
#include "data/images/image_list.h"

namespace halftune {

// What a table may say of a file without bearing on how it trains.
bool is_bookkeeping_column(const std::string& column);

// Gives a dataset's images the captions, controls and masks that the rows of tables name.
class RowMatcher {
 public:
  RowMatcher(const fs::path& folder, std::vector<ListedImage>& images);

  // The image that a row of the table means by that path, or else by its file's name alone.
  std::optional<std::size_t> find(const fs::path& table, const std::string& written) const;
  std::optional<std::size_t> find_by_name(const fs::path& table, const std::string& written) const;

  // Warns of the rows and columns that are not used.
  void match(const fs::path& table, const CaptionRows& content, std::vector<std::string>& warnings);
  // Only the caption, and only for an image that has no row yet.
  void take_caption(std::size_t number, const fs::path& table, const CaptionRow& row);

  // Takes out the images that rows name only as another's companion, or put in a split for testing. Call it
  // last.
  void remove_untrained(std::vector<std::string>& warnings);

 private:
  bool take_companion(std::size_t number, const fs::path& table, const std::string& column,
                      const std::string& cell);

  const fs::path& folder_;
  std::vector<ListedImage>& images_;
  NameIndex names_;
  NameIndex stems_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_file_name_;
  std::set<fs::path> companions_;
  std::set<std::string> for_testing_;
  std::set<std::string> for_training_;
};

}  // namespace halftune
