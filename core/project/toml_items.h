#pragma once

#include "project/settings_merge.h"
#include "project/toml_layout.h"

namespace halftune {

// An array or an inline table, taken apart so that its items can change while its shape and comments stay.
class TomlItems {
 public:
  TomlItems(std::string_view text, const TomlLayout& layout, std::size_t container);

  TextList spellings() const;

  // The whole value, with these items. Each takes the comments of its origin along.
  std::string rewritten(const TextList& spellings, const Origins& origins) &&;

 private:
  struct Item {
    std::string lead;  // starts with "\n" if it holds one
    std::string spelling;
    std::string before_comma;
    std::string remainder;  // of its line, after the comma
  };

  void pass_on_comments_of_removed(const Origins& origins);
  void choose_shape(const TextList& spellings);
  std::string lead_of(const Origins& origins, std::size_t index) const;

  std::string opening_;  // with the rest of its line
  std::vector<Item> items_;
  std::string closing_;  // with all after the last item's line
  std::size_t length_ = 0;
  bool on_one_line_ = true;
  bool final_comma_ = false;
  std::string first_lead_;
  std::string usual_lead_ = " ";
};

}  // namespace halftune
