#pragma once

#include <QCheckBox>

#include "ui/common/widgets.h"
#include "ui/previews/trial.h"

namespace halftune {

// The control or reference of the selected preview, until the user chooses or drops an image.
class ControlChooser final : public QWidget {
 public:
  ControlChooser();

  // `edges` is whether the run took edges for its controls.
  void start_over(bool of_references, bool edges);
  void suggest(const fs::path& preview);
  void ask_for_image();

  // Its file is empty while there is neither.
  TrialControl control() const;

 private:
  void choose(const fs::path& image);

  fs::path preview_;
  fs::path chosen_;
  bool of_references_ = false;
  QLabel* title_ = label("Control", "muted");
  ElidedLabel* name_ = new ElidedLabel("", Qt::ElideMiddle);
  QCheckBox* edges_ = new QCheckBox("Use its edges");
  QPushButton* browse_ = icon_button("Choose a control image", "folder2-open", [this] { ask_for_image(); });
  QPushButton* forget_ = icon_button("Use the preview's control", "x-lg", [this] { choose({}); });
};

}  // namespace halftune
