#pragma once

#include <QString>
#include <QWidget>

#include "ui/state/project_document.h"

namespace halftune {

// The widget for one kind of setting. What it reads is unchecked, and it may throw InputError.
struct Control {
  QWidget* widget = nullptr;
  QWidget* input = nullptr;  // the part that takes the keyboard
  std::function<SettingValue()> read;
  std::function<void(const SettingValue&)> show;
};

struct ControlEvents {
  std::function<void()> typed;
  std::function<void()> finished;
  std::function<fs::path()> project_folder;
  std::function<ProjectKind()> kind;
};

Control make_control(const Setting& setting, const ControlEvents& events);

// The schema speaks of every kind of model and task at once. The form speaks only of the project's.

bool is_offered(const Setting& setting, ProjectKind kind);
QString help_for(const Setting& setting, ProjectKind kind);
QString when_unset_for(const Setting& setting, ProjectKind kind);
QString choice_title(const Setting& setting, const std::string& choice);
TextList choices_for(const Setting& setting, ProjectKind kind);

}  // namespace halftune
