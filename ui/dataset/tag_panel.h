#pragma once

#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/dataset/picture_grid.h"

namespace halftune {

// Counts and changes the tags of the selected pictures or, unless several are selected, of all that are
// shown.
class TagPanel final : public QFrame {
 public:
  TagPanel(Studio& studio, const PictureModel& pictures, const PictureGrid& grid);

 private:
  std::vector<int> rows_in_scope() const;
  void recount();
  void change_captions(const QString& description,
                       const std::function<std::string(const std::string&)>& change);
  void enable_buttons();

  Studio& studio_;
  const PictureModel& pictures_;
  const PictureGrid& grid_;
  QLabel* heading_ = label({}, "strong");
  QTreeWidget* counts_ = table_view("Tag counts", {"Tag", "Pictures"});
  QLineEdit* tag_ = text_field("Tag", "tag");
  QLineEdit* replacement_ = text_field("Replacement", "with…");
  QPushButton* add_;
  QPushButton* remove_;
  QPushButton* replace_;
  Background counter_;
};

}  // namespace halftune
