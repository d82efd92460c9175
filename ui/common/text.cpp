#include "ui/common/text.h"

#include <QDir>
#include <QLocale>
#include <QRegularExpression>
#include <cmath>

#include "project/project.h"

namespace halftune {

QString readable_path(const fs::path& path) {
  const QString text = to_qt(path);
  const QString home = QDir::homePath() + '/';
  return text.startsWith(home) ? "~/" + text.mid(home.size()) : text;
}

QString project_title(const fs::path& file) {
  return to_qt(file.filename() == project_file_name ? file.parent_path().filename() : file.stem());
}

QString readable_duration(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 60) return QString("%1 s").arg(whole);
  if (whole < 600) return QString("%1 min %2 s").arg(whole / 60).arg(whole % 60);
  if (whole < 3600) return QString("%1 min").arg(whole / 60);
  return QString("%1 h %2 min").arg(whole / 3600).arg(whole / 60 % 60);
}

QString readable_number(double number) {
  if (!std::isfinite(number)) return "–";
  const double size = std::abs(number);
  if (size >= 1000 && size < 1e7) return readable_count(std::llround(number));
  if (size == 0 || (size >= 1e-3 && size < 1000)) return QString::number(number, 'g', 3);
  static const QRegularExpression idle_zeros(R"(\.?0*e\+?(-?)0?)");
  return QString::number(number, 'e', 2).replace(idle_zeros, R"(e\1)");
}

QString readable_count(std::int64_t count) { return QLocale(QLocale::English).toString(qlonglong{count}); }

QString counted(std::int64_t count, const QString& noun) {
  return readable_count(count) + ' ' + noun + (count == 1 ? "" : "s");
}

QString capitalised(QString text) {
  if (!text.isEmpty()) text[0] = text[0].toUpper();
  return text;
}

QString plain_tooltip(const QString& text) {
  return text.isEmpty() ? text : "<p>" + text.toHtmlEscaped().replace('\n', "<br>") + "</p>";
}

}  // namespace halftune
