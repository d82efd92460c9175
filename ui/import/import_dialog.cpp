#include <QDialog>
#include <algorithm>
#include <optional>

#include "import/report.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

class ImportDialog final : public QDialog {
 public:
  ImportDialog(Studio& studio, const fs::path& config, QWidget* parent)
      : QDialog(parent), studio_(studio), request_{.config = config} {
    setWindowTitle("Import");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(760, 600);
    auto* title = new ElidedLabel("heading", Qt::ElideMiddle);
    title->set_text("Import " + to_qt(config.filename()));
    QPushButton* choose_model = button("Choose the model…", {}, [this] {
      choose_file(this, "Choose a model", model_filter,
                  [this](const fs::path& path) { read({request_.config, model_path(path), request_.data}); });
    });
    QPushButton* choose_images = button("Choose the images…", {}, [this] {
      choose_folder(this, "Choose a folder of images",
                    [this](const fs::path& path) { read({request_.config, request_.model, path}); });
    });
    paths_ = card(column(
        {row({with_width(label("Model", "muted"), 70), {model_, 1}, with_width(choose_model, 180)}),
         row({with_width(label("Images", "muted"), 70), {images_, 1}, with_width(choose_images, 180)})}));
    create_->setDefault(true);
    setLayout(padded(column({column({title, summary_}, small_gap),
                             paths_,
                             problem_,
                             {scrolling(findings_), 1},
                             row({{place_, 1}, button("Cancel", {}, [this] { reject(); }), create_})},
                            large_gap),
                     20));
    paths_->hide();
    read(request_);
  }

 private:
  // A choice that is refused leaves the earlier ones as they were.
  void read(const ImportRequest& request) {
    worker_.replace([request] { return import_config(request); },
                    [this, request](Import imported) {
                      request_ = request;
                      imported_ = std::move(imported);
                      show_import();
                      show_state({});
                    },
                    [this](const QString& problem) { show_state(problem); });
    show_state({});
  }

  void create() {
    worker_.replace(
        [imported = *imported_, folder = project_folder()] {
          return write_imported_project(imported, first_free_path(folder)).file;
        },
        [this](const fs::path& file) {
          const Page page = imported_->missing.empty() ? Page::dataset : Page::settings;
          studio_.open_project(file, [&studio = studio_, page] { Q_EMIT studio.page_wanted(page); });
          accept();
        },
        [this](const QString& problem) { show_state(problem); });
    show_state({});
  }

  fs::path project_folder() const {
    return studio_.preferences.projects_folder() / suggested_folder_name(*imported_);
  }

  void show_state(const QString& problem) {
    show_unless_empty(problem_, problem);
    create_->setEnabled(imported_ && !worker_.busy());
    if (!imported_) summary_->setText(problem.isEmpty() ? "Reading…" : "This file cannot be imported.");
  }

  void show_path(ElidedLabel* target, const std::string& setting, const fs::path& path, const QString& more) {
    const auto missing = std::ranges::find(imported_->missing, setting, &MissingPath::setting);
    const bool found = missing == imported_->missing.end();
    set_look(target, found ? "" : "error");
    if (found) return target->set_text(readable_path(path) + more);
    target->set_text(missing->named.empty() ? "Not chosen yet" : "Not found: " + to_qt(missing->named));
  }

  void show_groups(Fate fate, const QString& heading) {
    const std::vector<KeyGroup> groups = groups_of(*imported_, fate);
    if (!groups.empty()) findings_->addWidget(label(heading, "strong"));
    for (const KeyGroup& group : groups) {
      findings_->addWidget(holder(column(
          {paragraph(to_qt(shown_text(group.keys, 600))), paragraph(to_qt(group.reason), "small")}, 0)));
    }
  }

  void show_import() {
    const Settings& settings = imported_->settings;
    summary_->setText(capitalised(to_qt(import_summary(*imported_))) + '.');
    place_->set_text("It will be kept in " + readable_path(project_folder().parent_path()));
    const std::int64_t others = std::ssize(settings.datasets) - 1;
    show_path(model_, "model.path", settings.model.path, {});
    show_path(images_, "dataset.0.path", settings.datasets.front().path,
              others == 0 ? "" : ", and " + counted(others, "more dataset"));
    paths_->show();
    create_->setText(imported_->missing.empty() ? "Create project" : "Create, and fill in later");

    clear_layout(findings_);
    for (const std::string& warning : imported_->warnings) {
      findings_->addWidget(remark("exclamation-triangle", &Colours::warning, to_qt(warning)));
    }
    for (const MissingPath& path : imported_->missing) {
      if (path.setting == "model.path" || path.setting == "dataset.0.path") continue;
      findings_->addWidget(
          remark("exclamation-triangle", &Colours::warning, to_qt(missing_text(path)) + '.'));
    }
    show_groups(Fate::approximated, "Approximated");
    show_groups(Fate::not_carried, "Not carried over");
    findings_->addStretch(1);
  }

  Studio& studio_;
  ImportRequest request_;
  std::optional<Import> imported_;
  QLabel* summary_ = paragraph({}, "muted");
  QWidget* paths_ = nullptr;
  ElidedLabel* model_ = new ElidedLabel("", Qt::ElideMiddle);
  ElidedLabel* images_ = new ElidedLabel("", Qt::ElideMiddle);
  QLabel* problem_ = paragraph({}, "error");
  QBoxLayout* findings_ = column({});
  ElidedLabel* place_ = new ElidedLabel("small", Qt::ElideMiddle);
  QPushButton* create_ = primary_button("Create project", {}, [this] { create(); });
  Background worker_;
};

}  // namespace

void choose_and_import(Studio& studio, QWidget* parent) {
  choose_file(
      parent, "Import another trainer's settings",
      "Trainers' settings and LoRAs (*.json *.toml *.yaml *.yml *.safetensors);;All files (*)",
      [&studio, parent](const fs::path& config) { (new ImportDialog(studio, config, parent))->open(); });
}

}  // namespace halftune
