#pragma once

#include <QEvent>
#include <QLabel>
#include <QStringList>

#include "ui/settings/controls.h"
#include "ui/state/studio.h"

namespace halftune {

// One setting: its name, help and editor. A value that is refused stays in the editor, with the reason.
class SettingRow final : public QWidget {
 public:
  SettingRow(Studio& studio, const Setting& setting, std::size_t dataset);
  ~SettingRow() override;

  const Setting& setting() const { return setting_; }
  // One for another kind of model or task does not, unless it is set and may have to be cleared.
  bool matters() const;
  bool matches(const QStringList& words) const;
  // Highlights its name, until the document next changes.
  void mark();
  // Call it whenever the document has changed.
  void follow_document();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  bool exists() const;
  void commit();
  void show_help();
  void revert();
  void show_refusal(const QString& reason);

  Studio& studio_;
  const Setting& setting_;
  std::size_t dataset_;
  ProjectKind kind_;
  Control control_;
  QLabel* name_;
  QLabel* help_;
  QLabel* refusal_;
  SettingValue shown_;
  bool typed_ = false;
};

}  // namespace halftune
