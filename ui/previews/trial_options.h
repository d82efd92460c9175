#pragma once

#include "project/schema.h"
#include "ui/common/widgets.h"
#include "ui/state/project_document.h"

namespace halftune {

// An editor for each preview setting that decides what a try gives.
class TrialOptions final : public QObject {
 public:
  // `submit` is for Enter. The seed and the system message are disabled while they could change nothing.
  TrialOptions(QObject* parent, const std::function<void()>& submit, QWidget* seed, QWidget* system);

  // Each under its name, in a row.
  std::vector<QWidget*> fields() const;
  // It needs more room than that row has.
  QWidget* negative_prompt() const { return options_.front().editor; }

  // An editor takes a setting's value whenever that changes, and otherwise keeps what the user gave it.
  void follow(const Settings& settings, ProjectKind kind);
  void start_over();
  void adopt(const PreviewSettings& preview);

  // Throws InputError, which names the editor, and gives that the keyboard.
  PreviewSettings read(Settings settings) const;

 private:
  struct Option {
    const Setting* setting = nullptr;
    QWidget* editor = nullptr;
    QWidget* field = nullptr;
    std::optional<SettingValue> followed;
  };

  void disable_idle_ones() const;

  QWidget* seed_;
  QWidget* system_;
  std::vector<Option> options_;
  ProjectKind kind_;
};

// An editor under its name.
QWidget* titled_field(const QString& title, QWidget* editor, int width);

}  // namespace halftune
