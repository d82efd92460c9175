#pragma once

#include <QByteArray>
#include <QVariant>
#include <QVariantMap>

#include "base/files.h"
#include "ui/common/background.h"
#include "ui/common/theme.h"

namespace halftune {

// What the window remembers that belongs to no project: $XDG_CONFIG_HOME/halftune/studio.conf.
class Preferences {
 public:
  Preferences();
  ~Preferences();

  Theme theme() const;
  void set_theme(Theme theme);

  // Newest first.
  std::vector<fs::path> recent_projects() const;
  void remember_project(const fs::path& file);
  void forget_project(const fs::path& file);

  fs::path projects_folder() const;
  void set_projects_folder(const fs::path& folder);

  // Empty until one is chosen.
  fs::path comfy_folder() const;
  void set_comfy_folder(const fs::path& folder);

  QString captioning_command() const;
  void set_captioning_command(const QString& command);

  // For a page's own matters, such as the sizes of its panels.
  QVariant remembered(const char* key) const { return values_.value(key); }
  void remember(const char* key, const QVariant& value) { store(key, value); }

  QByteArray window_geometry() const;
  void set_window_geometry(const QByteArray& geometry);

 private:
  void store(const char* key, const QVariant& value);

  QVariantMap values_;
  QVariantMap unwritten_;
  Background writer_;
};

}  // namespace halftune
