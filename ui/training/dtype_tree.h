#pragma once

#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// What each module's live tensors are, and the override that the next run will use.
class DtypeTree final : public QWidget {
 public:
  explicit DtypeTree(Studio& studio);
  void refresh();

 private:
  void rebuild(const std::vector<ModuleState>& modules, const std::vector<PlannedPrecision>& planned);
  void show_overrides();
  void set_override(int choice);
  std::string chosen_module() const;

  Studio& studio_;
  QTreeWidget* tree_;
  QComboBox* override_ = choice_field("Precision in the next run");
  QLabel* hint_ = label({}, "small");
  std::string built_from_;
};

}  // namespace halftune
