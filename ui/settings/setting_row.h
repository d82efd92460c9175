#pragma once

#include <QEvent>
#include <QLabel>
#include <QPushButton>
#include <QStringList>

#include "project/idle_keys.h"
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
  // Whether it is at its default, and does nothing until another setting changes. Only a search then shows
  // it.
  bool waits() const;
  // From its default, if it has one that a project may keep.
  bool is_changed() const;
  // Each word must begin one of its names, in this or another trainer, or of its choices.
  bool matches(const QStringList& words, bool with_help) const;
  // Highlights its name, until the document next changes.
  void mark();
  // Call it whenever the document has changed.
  void follow_document(const std::vector<IdleKey>& idle);

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  bool exists() const;
  void commit();
  void reset();
  void fill_menu(QMenu& menu);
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
  QPushButton* reset_;
  QString need_;  // without which it has no effect; empty if it has one
  SettingValue shown_;
  bool typed_ = false;
};

}  // namespace halftune
