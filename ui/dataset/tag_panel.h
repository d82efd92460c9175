#pragma once

#include <QFrame>
#include <QRadioButton>

#include "ui/common/widgets.h"
#include "ui/dataset/image_grid.h"

namespace halftune {

// Counts and changes the tags and words of the selected images or, on request, of all that are shown.
class TagPanel final : public QFrame {
 public:
  TagPanel(Studio& studio, const ImageListModel& images, const ImageGrid& grid,
           std::function<void(const QString&)> search);

 private:
  enum class Match { words, tags, text, pattern };

  Match match() const { return static_cast<Match>(match_->currentIndex()); }
  // A damaged image is in neither.
  std::vector<const LibraryImage*> selected() const;
  std::vector<const LibraryImage*> shown() const;
  std::vector<const LibraryImage*> in_reach() const { return all_->isChecked() ? shown() : selected(); }
  void prepend();
  void add();
  void replace(const QString& replacement, bool removes);
  void start_over();
  void recount();
  void change_captions(const QString& description, const QString& if_none,
                       const std::function<std::string(const std::string&)>& change);
  void enable_buttons();
  void report(const QString& outcome, bool is_good);

  Studio& studio_;
  const ImageListModel& images_;
  const ImageGrid& grid_;
  std::function<void(const QString&)> search_;
  QRadioButton* selected_ = new QRadioButton;
  QRadioButton* all_ = new QRadioButton;
  QTreeWidget* counts_ = table_view("Tag counts", {"Tag", "Images"});
  QLineEdit* tag_ = text_field("Tag", "tag or words");
  QLineEdit* replacement_ = text_field("Replacement", "replacement");
  QComboBox* match_ = choice_field("What to match");
  std::optional<Match> match_before_picking_;  // set while the tag is one from the list
  QLabel* outcome_ = paragraph({}, "small");
  QPushButton* prepend_ = button({}, {}, [this] { prepend(); });
  QPushButton* add_ = button({}, {}, [this] { add(); });
  QPushButton* remove_ = button({}, {}, [this] { replace({}, true); });
  QPushButton* replace_ = button({}, {}, [this] { replace(replacement_->text(), false); });
  Background counter_;
};

}  // namespace halftune
