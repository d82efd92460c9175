#include "ui/start/new_project_form.h"

#include <QFileInfo>
#include <QRegularExpression>
#include <QRegularExpressionValidator>

#include "base/error.h"
#include "base/hub_id.h"
#include "ui/common/drops.h"
#include "ui/common/layout.h"
#include "ui/common/model_text.h"

namespace halftune {
namespace {

// A word that the text encoder has no meaning for yet.
QString suggested_trigger(Goal goal) { return goal == Goal::style ? "ohwx style" : "ohwx"; }

std::int64_t count_pictures(const fs::path& folder) {
  std::vector<std::string> warnings;
  const std::int64_t count = std::ssize(list_pictures(folder, warnings));
  if (count == 0) {
    throw InputError(folder.string(),
                     ": holds no pictures. Put JPEG, PNG or WebP files in it, or choose another folder.");
  }
  return count;
}

}  // namespace

NewProjectForm::NewProjectForm(Studio& studio)
    : studio_(studio), create_(primary_button("Create project", "plus-lg", [this] { create(); })) {
  set_look(this, "card");
  name_->setValidator(
      new QRegularExpressionValidator(QRegularExpression(R"([^./\\<>:"|?*][^/\\<>:"|?*]{0,60})"), this));
  trigger_->setText(suggested_trigger(request_.goal));
  QPushButton* elsewhere = button("Change…", {}, [this] {
    choose_folder(this, "Where to keep projects", [this](const fs::path& folder) {
      studio_.preferences.set_projects_folder(folder);
      show_state();
    });
  });
  set_look(elsewhere, "link");
  setLayout(padded(
      column({label("New project", "heading"),
              {row({{column({label("1  The model to build on", "muted"), model_}, 6), 1},
                    {column({label("2  What it should learn from", "muted"), pictures_}, 6), 1}}),
               1},
              {column({label("3  What the pictures show", "muted"), make_goals()}, 6), 1},
              row({{column({label("Name", "muted"), name_}, 6), 1},
                   {column({label("Trigger words, to call it up in a prompt", "muted"), trigger_}, 6), 1}}),
              problem_,
              row({{place_, 1}, elsewhere, create_})},
             page_margin),
      20));

  connect(model_, &Tile::clicked, this, [this] {
    choose_file(this, "Choose a model", model_filter, [this](const fs::path& path) { choose_model(path); });
  });
  connect(pictures_, &Tile::clicked, this, [this] {
    choose_folder(this, "Choose a folder of pictures",
                  [this](const fs::path& path) { choose_pictures(path); });
  });
  accept_drops(model_, [this](const fs::path& path) { choose_model(path); });
  accept_drops(pictures_, [this](const fs::path& path) { choose_pictures(path); });
  connect(name_, &QLineEdit::textChanged, this, &NewProjectForm::show_state);
  for (QLineEdit* field : {name_, trigger_})
    connect(field, &QLineEdit::returnPressed, create_, &QPushButton::click);
  show_state();
}

QLayout* NewProjectForm::make_goals() {
  QBoxLayout* tiles = row({});
  for (const auto& [goal, tile] :
       {std::pair{Goal::character, new Tile("person", "Person or character", "One face or figure")},
        {Goal::style, new Tile("palette", "Style", "One look, of any subject")},
        {Goal::object, new Tile("cup-hot", "Object", "One thing, from many sides")}}) {
    tile->setCheckable(true);
    tile->setChecked(goal == request_.goal);
    goals_.addButton(tile, static_cast<int>(goal));
    tiles->addWidget(tile, 1);
    accept_drops(tile, [this, target = tile](const fs::path& path) {
      target->setChecked(true);
      take_dropped(path);
    });
  }
  connect(&goals_, &QButtonGroup::idToggled, this, [this](int goal, bool chosen) {
    if (chosen) choose_goal(static_cast<Goal>(goal));
  });
  return tiles;
}

void NewProjectForm::take_dropped(const fs::path& path) {
  std::error_code unknown;
  const std::string extension = ascii_lower(path.extension().string());
  if (extension == ".toml" || fs::exists(path / project_file_name, unknown)) {
    studio_.open_project(path, [this] { Q_EMIT studio_.page_wanted(Page::dataset); });
  } else if (has_weights_extension(extension) || extension == ".gguf" || extension == ".json" ||
             fs::exists(path / "model_index.json", unknown)) {
    choose_model(path);
  } else {
    choose_pictures(path);
  }
}

void NewProjectForm::choose_model(const fs::path& path) {
  const fs::path model = model_path(path);
  const QString name = to_qt(model.filename());
  const auto conclude = [=, this](const QString& detail, const QString& problem) {
    request_.model = problem.isEmpty() ? model : fs::path();
    model_problem_ = problem;
    model_->show_choice(name, detail, problem.isEmpty());
    show_state();
  };
  request_.model.clear();
  model_->show_choice(name, "Reading…", false);
  model_reader_.replace(
      [&engine = studio_.engine, model] { return engine.describe({.path = model}); },
      [conclude](const ModelSummary& summary) { conclude(model_text(summary), {}); },
      [conclude](const QString& problem) { conclude("Cannot be used. Choose another.", problem); });
  show_state();
}

void NewProjectForm::choose_pictures(const fs::path& path) {
  // Dropping pictures means their folder.
  const fs::path folder = QFileInfo(to_qt(path)).isFile() ? path.parent_path() : path;
  const QString name = to_qt(folder.filename());
  const auto conclude = [=, this](const QString& detail, const QString& problem) {
    request_.data = problem.isEmpty() ? folder : fs::path();
    pictures_problem_ = problem;
    pictures_->show_choice(name, detail, problem.isEmpty());
    if (problem.isEmpty() && !name_->isModified()) name_->setText(name);
    show_state();
  };
  request_.data.clear();
  pictures_->show_choice(name, "Counting…", false);
  picture_reader_.replace(
      [folder] { return count_pictures(folder); },
      [conclude](std::int64_t count) { conclude(counted(count, "picture"), {}); },
      [conclude](const QString& problem) { conclude("Cannot be used. Choose another.", problem); });
  show_state();
}

void NewProjectForm::choose_goal(Goal goal) {
  if (trigger_->text() == suggested_trigger(request_.goal)) trigger_->setText(suggested_trigger(goal));
  request_.goal = goal;
}

fs::path NewProjectForm::project_folder() const {
  const QString name = name_->text().trimmed();
  return studio_.preferences.projects_folder() / to_path(name.isEmpty() ? "project" : name);
}

void NewProjectForm::show_state() {
  QStringList problems{model_problem_, pictures_problem_, std::exchange(creation_problem_, {})};
  problems.removeAll("");
  show_unless_empty(problem_, problems.join('\n'));
  place_->set_text("It will be kept in " + readable_path(studio_.preferences.projects_folder()));
  create_->setEnabled(!request_.model.empty() && !request_.data.empty() && !creator_.busy());
  create_->setText(creator_.busy() ? "Reading the pictures…" : "Create project");
}

void NewProjectForm::create() {
  request_.folder = project_folder();
  request_.trigger = trigger_->text().trimmed().toStdString();
  creator_.replace(
      [&engine = studio_.engine, request = request_](const std::stop_token& stop) mutable {
        request.folder = first_free_path(request.folder);
        return create_project(engine, request, stop).project.file;
      },
      [this](const fs::path& file) {
        show_state();
        studio_.open_project(file, [this] { Q_EMIT studio_.page_wanted(Page::dataset); });
      },
      [this](const QString& problem) {
        creation_problem_ = problem;
        show_state();
      });
  show_state();
}

}  // namespace halftune
