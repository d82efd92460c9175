#include "ui/state/preferences.h"

#include <QDir>
#include <QSettings>
#include <QStringList>

#include "ui/common/text.h"

namespace halftune {
namespace {

void write_preferences(const QVariantMap& values) {
  QSettings file("halftune", "studio");
  for (const auto& [key, value] : values.asKeyValueRange()) file.setValue(key, value);
}

}  // namespace

Preferences::Preferences() {
  const QSettings file("halftune", "studio");
  for (const QString& key : file.allKeys()) values_[key] = file.value(key);
}

Preferences::~Preferences() {
  writer_.cancel();
  write_preferences(unwritten_);
}

Theme Preferences::theme() const { return values_.value("theme") == "light" ? Theme::light : Theme::dark; }

void Preferences::set_theme(Theme theme) { store("theme", theme == Theme::light ? "light" : "dark"); }

std::vector<fs::path> Preferences::recent_projects() const {
  std::vector<fs::path> files;
  for (const QString& file : values_.value("recent").toStringList()) files.push_back(to_path(file));
  return files;
}

void Preferences::remember_project(const fs::path& file) {
  constexpr qsizetype most_remembered = 12;
  QStringList files = values_.value("recent").toStringList();
  files.removeAll(to_qt(file));
  files.prepend(to_qt(file));
  store("recent", files.mid(0, most_remembered));
}

void Preferences::forget_project(const fs::path& file) {
  QStringList files = values_.value("recent").toStringList();
  files.removeAll(to_qt(file));
  store("recent", files);
}

fs::path Preferences::projects_folder() const {
  return to_path(values_.value("projects", QDir::homePath() + "/Halftune").toString());
}

void Preferences::set_projects_folder(const fs::path& folder) { store("projects", to_qt(folder)); }

fs::path Preferences::comfy_folder() const { return to_path(values_.value("comfyui").toString()); }

void Preferences::set_comfy_folder(const fs::path& folder) { store("comfyui", to_qt(folder)); }

QString Preferences::captioning_command() const { return values_.value("captioner").toString(); }

void Preferences::set_captioning_command(const QString& command) { store("captioner", command); }

QByteArray Preferences::window_geometry() const { return values_.value("geometry").toByteArray(); }

void Preferences::set_window_geometry(const QByteArray& geometry) { store("geometry", geometry); }

// The write is synced, which on a busy disk takes long.
void Preferences::store(const char* key, const QVariant& value) {
  if (values_.value(key) == value) return;
  unwritten_[key] = values_[key] = value;
  writer_.replace([values = unwritten_] { write_preferences(values); }, [this] { unwritten_.clear(); });
}

}  // namespace halftune
