#pragma once

#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// Adds a project to the queue: once, or for each combination of the values of one or two settings.
class JobForm final : public QFrame {
 public:
  explicit JobForm(Studio& studio);

 private:
  struct Varied {
    QComboBox* choice;
    QLineEdit* values;

    const Setting* setting() const;
    // Throws InputError.
    std::optional<Sweep> sweep() const;
  };

  void offer(const fs::path& file);
  void offer_recent();
  void follow_project();
  void offer_settings(ProjectKind kind);
  void show_state();
  void add();

  Studio& studio_;
  QComboBox* project_ = choice_field("Project to queue");
  std::array<Varied, 2> varied_{{{choice_field("Setting to vary"), text_field("Values")},
                                 {choice_field("Second setting to vary"), text_field("Second values")}}};
  QPushButton* add_ = button({}, "plus-lg", [this] { add(); });
  std::optional<ProjectKind> offered_for_;
  Background reader_;
};

}  // namespace halftune
