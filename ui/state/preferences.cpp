#include "ui/state/preferences.h"

#include <QDir>
#include <QStringList>

#include "ui/common/text.h"

namespace halftune {

Theme Preferences::theme() const { return store_.value("theme") == "light" ? Theme::light : Theme::dark; }

void Preferences::set_theme(Theme theme) { store("theme", theme == Theme::light ? "light" : "dark"); }

std::vector<fs::path> Preferences::recent_projects() const {
  std::vector<fs::path> files;
  for (const QString& file : store_.value("recent").toStringList()) files.push_back(to_path(file));
  return files;
}

void Preferences::remember_project(const fs::path& file) {
  constexpr qsizetype most_remembered = 12;
  QStringList files = store_.value("recent").toStringList();
  files.removeAll(to_qt(file));
  files.prepend(to_qt(file));
  store("recent", files.mid(0, most_remembered));
}

void Preferences::forget_project(const fs::path& file) {
  QStringList files = store_.value("recent").toStringList();
  files.removeAll(to_qt(file));
  store("recent", files);
}

fs::path Preferences::projects_folder() const {
  return to_path(store_.value("projects", QDir::homePath() + "/Halftune").toString());
}

void Preferences::set_projects_folder(const fs::path& folder) { store("projects", to_qt(folder)); }

fs::path Preferences::comfy_folder() const { return to_path(store_.value("comfyui").toString()); }

void Preferences::set_comfy_folder(const fs::path& folder) { store("comfyui", to_qt(folder)); }

QString Preferences::captioning_command() const { return store_.value("captioner").toString(); }

void Preferences::set_captioning_command(const QString& command) { store("captioner", command); }

QByteArray Preferences::window_geometry() const { return store_.value("geometry").toByteArray(); }

void Preferences::set_window_geometry(const QByteArray& geometry) { store("geometry", geometry); }

// Each change costs a synced write on the window's thread.
void Preferences::store(const char* key, const QVariant& value) {
  if (store_.value(key) != value) store_.setValue(key, value);
}

}  // namespace halftune
