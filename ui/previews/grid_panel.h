#pragma once

#include "ui/common/widgets.h"
#include "ui/previews/preview_grid.h"
#include "ui/previews/trial_panel.h"

namespace halftune {

// Asks for steps and strengths, has the trial panel generate their grid, and shows it.
class GridPanel final : public QWidget {
 public:
  GridPanel(Studio& studio, TrialPanel& trial);

  void start_over();
  void refresh();
  // Null: none.
  void show_grid(const KeptTry* grid);
  const fs::path& record() const { return record_; }
  PreviewGrid* table() const { return table_; }

 private:
  std::vector<std::int64_t> saved() const;
  void generate();
  void save_sheet();

  Studio& studio_;
  TrialPanel& trial_;
  fs::path record_;
  fs::path sheet_;
  QLineEdit* steps_ = text_field("Steps of the grid");
  QLabel* strengths_title_ = label("Strengths", "small");
  QLineEdit* strengths_ = text_field("Strengths of the grid", usual_strengths);
  QPushButton* generate_ =
      button({}, "grid-3x3", [this] { trial_.is_generating() ? trial_.stop() : generate(); });
  QPushButton* save_ = icon_button("Save the contact sheet", "download", [this] { save_sheet(); });
  PreviewGrid* table_ = new PreviewGrid("Grid by strength and step");
  Placeholder* body_ = new Placeholder(table_, "grid-3x3");
};

}  // namespace halftune
