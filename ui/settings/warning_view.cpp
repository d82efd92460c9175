#include <QRegularExpression>

#include "ui/common/context_menu.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/settings/page_parts.h"

namespace halftune {
namespace {

constexpr std::size_t most_links = 4;
constexpr int widest_link = 240;

// The engine's messages about files read "PATH: problem".
struct WarningParts {
  fs::path place;  // empty: it is about no file
  std::string problem;
};

WarningParts parts_of(const std::string& warning, const Project& project) {
  if (!warning.starts_with('/')) return {{}, warning};
  // A folder's own name may hold a colon.
  std::size_t known = warning.starts_with(project.file.parent_path().native())
                          ? project.file.parent_path().native().size()
                          : 0;
  for (const DatasetSettings& dataset : project.settings.datasets) {
    if (warning.starts_with(dataset.path.native())) known = std::max(known, dataset.path.native().size());
  }
  const std::size_t end = warning.find(": ", known);
  if (end == std::string::npos) return {{}, warning};
  return {warning.substr(0, end), warning.substr(end + 2)};
}

bool lists_name(std::string_view text, const std::string& name) {
  for (std::size_t start = text.find(name); start != std::string_view::npos;
       start = text.find(name, start + 1)) {
    if (start > 0 && text[start - 1] == ' ') return true;
  }
  return false;
}

std::vector<const LibraryImage*> images_behind(const WarningParts& parts, const Studio& studio) {
  std::vector<const LibraryImage*> found;
  const std::vector<DatasetSettings>& datasets = studio.document.settings().datasets;
  const std::string& place = parts.place.native();
  for (const LibraryImage& image : studio.library.images()) {
    if (place.empty() || found.size() == most_links) break;
    const auto is_place = [&](const fs::path& path) { return path.native() == place; };
    const bool in_place =
        is_place(image.table) ||
        (image.dataset < datasets.size() &&
         (is_place(datasets[image.dataset].path) || is_place(datasets[image.dataset].masks) ||
          is_place(datasets[image.dataset].controls) || is_place(datasets[image.dataset].references)));
    if (is_place(image.path) || is_place(image.caption_file) || is_place(image.mask) ||
        is_place(image.control) || (in_place && lists_name(parts.problem, image.name)))
      found.push_back(&image);
  }
  return found;
}

QString as_sentence(const WarningParts& parts) {
  static const QRegularExpression verb("^(is|has|was|does|holds|lacks|needs|cannot) ");
  static const QRegularExpression key(R"(^\w+[._]\w)");
  QString problem = to_qt(parts.problem);
  if (parts.place.empty() || problem.contains(key)) return problem;
  return problem.contains(verb)
             ? "This " + QString(parts.place.has_extension() ? "file " : "folder ") + problem
             : capitalised(problem);
}

}  // namespace

QPushButton* link_button(const QString& text, const std::function<void()>& on_click) {
  QPushButton* made = button({}, {}, on_click);
  made->setText(without_mnemonic(made->fontMetrics().elidedText(text, Qt::ElideMiddle, widest_link)));
  set_look(made, "link");
  return made;
}

QWidget* make_warning(Studio& studio, const std::string& warning) {
  const Project& project = studio.document.project();
  const WarningParts parts = parts_of(warning, project);
  const QString inside = to_qt(project.file.parent_path()) + '/';
  QBoxLayout* lines =
      column({remark("exclamation-triangle", &Colours::warning, as_sentence(parts).remove(inside))}, 0);
  QBoxLayout* links = column({}, 0);
  links->setContentsMargins(18, 0, 0, 0);
  lines->addLayout(links);
  const std::vector<const LibraryImage*> images = images_behind(parts, studio);
  for (const LibraryImage* image : images) {
    const auto show = [&studio, path = image->path] {
      Q_EMIT studio.page_wanted(Page::dataset);
      Q_EMIT studio.image_wanted(path);
    };
    links->addWidget(link_button("Show " + to_qt(image->name), show), 0, Qt::AlignLeft);
  }
  // A mask, a caption or a text file is named, since no link does that.
  if (!parts.place.empty() &&
      (images.empty() || (parts.place.has_extension() && parts.place != images.front()->path))) {
    QLabel* place = paragraph(to_qt(parts.place).remove(inside), "small");
    place->setIndent(5);
    links->insertWidget(0, place);
  }
  if (const Choice way = studio.way_to_settings(to_qt(parts.problem));
      images.empty() && way.text == "Show the setting")
    links->addWidget(link_button(way.text, way.act), 0, Qt::AlignLeft);
  return holder(lines);
}

}  // namespace halftune
