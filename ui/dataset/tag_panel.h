#pragma once

#include <QCheckBox>
#include <QFrame>
#include <QRadioButton>

#include "ui/common/widgets.h"
#include "ui/dataset/image_grid.h"

namespace halftune {

// Counts and changes the tags and words of the selected images or, on request, of all that are shown.
class TagPanel final : public QFrame {
 public:
  TagPanel(Studio& studio, const ImageListModel& images, const ImageGrid& grid);

 private:
  // A damaged image is in neither.
  std::vector<const LibraryImage*> selected() const;
  std::vector<const LibraryImage*> shown() const;
  std::vector<const LibraryImage*> in_reach() const { return all_->isChecked() ? shown() : selected(); }
  void add();
  void remove();
  void replace();
  void start_over();
  void recount();
  void change_captions(const QString& description, const QString& if_none,
                       const std::function<std::string(const std::string&)>& change);
  void enable_buttons();

  Studio& studio_;
  const ImageListModel& images_;
  const ImageGrid& grid_;
  QRadioButton* selected_ = new QRadioButton;
  QRadioButton* all_ = new QRadioButton;
  QTreeWidget* counts_ = table_view("Tag counts", {"Tag", "Images"});
  QLineEdit* tag_ = text_field("Tag", "tag or words");
  QLineEdit* replacement_ = text_field("Replacement", "with…");
  QCheckBox* whole_tags_ = new QCheckBox("Whole tags");
  bool picked_ = false;  // the tag came from the list
  QLabel* outcome_ = paragraph({}, "small");
  QPushButton* add_ = button("Add", {}, [this] { add(); });
  QPushButton* remove_ = button("Remove", {}, [this] { remove(); });
  QPushButton* replace_ = button("Replace", {}, [this] { replace(); });
  Background counter_;
};

}  // namespace halftune
