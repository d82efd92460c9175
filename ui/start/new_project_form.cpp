#include "ui/start/new_project_form.h"

#include <QRadioButton>

#include "base/hub_id.h"
#include "formats/language_model.h"
#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/model_text.h"
#include "ui/common/name_dialog.h"
#include "ui/start/task_inputs.h"

namespace halftune {
namespace {

constexpr int tile_share = 4;  // of its row

// A word that the text encoder has no meaning for yet. An embedding starts from the word after it.
QString suggested_trigger(const NewProject& request) {
  if (!request.references.empty()) return "";
  if (request.goal == Goal::style) return "ohwx style";
  if (request.task != TaskKind::embedding) return "ohwx";
  return request.goal == Goal::character ? "ohwx person" : "ohwx thing";
}

bool looks_like_model(const fs::path& path) {
  std::error_code unknown;
  const std::string extension = ascii_lower(path.extension().string());
  return has_weights_extension(extension) || extension == ".gguf" || model_path(path) != path ||
         extension == ".sft" || fs::exists(path / pipeline_index_name, unknown) ||
         fs::exists(path / modular_index_name, unknown) || is_transformers_model(path);
}

QLayout* text_formats() {
  const auto format = [](const QString& title, const QString& detail) {
    return column({label(title, "strong"), paragraph(detail, "small"), free_space}, 2);
  };
  return column(
      {label("What the text can be", "muted"),
       row({{format("Documents", "Plain text or Markdown. It learns to write more like them."), 1},
            {format("Instructions", "Alpaca records in JSONL, JSON, CSV or Parquet. It learns the outputs."),
             1},
            {format("Conversations", "Chat messages or ShareGPT records. It learns the replies."), 1},
            {format("Preferences", "Records with a chosen and a rejected reply. It learns which is better."),
             1}},
           page_margin)},
      6);
}

}  // namespace

NewProjectForm::NewProjectForm(Studio& studio)
    : studio_(studio), create_(primary_button("Create project", "plus-lg", [this] { create(); })) {
  set_look(this, "card");
  name_->setValidator(file_name_validator(this));
  trigger_->setText(suggested_trigger(request_));
  QPushButton* elsewhere = button("Change…", {}, [this] {
    choose_folder(this, "Where to keep projects", [this](const fs::path& folder) {
      studio_.preferences.set_projects_folder(folder);
      show_state();
    });
  });
  set_look(elsewhere, "link");
  task_part_ = holder(column({label("3  What to make", "muted"), make_tasks()}, 6));
  goal_tiles_ = make_goals();
  goal_part_ = holder(column({goal_title_, goal_tiles_}, 6));
  trigger_part_ = holder(column({trigger_title_, trigger_}, 6));
  formats_part_ = holder(text_formats());
  formats_part_->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);
  hub_id_->setToolTip(
      "Such as HuggingFaceTB/SmolLM2-135M-Instruct, or its address. Enter downloads it, unless it is in the "
      "cache.");
  template_->setToolTip("How instructions and conversations are written for the model");
  template_->addItem("the model's own");
  for (const std::string_view name : spellings(ChatTemplate{})) template_->addItem(to_qt(std::string(name)));
  template_part_ = holder(column({label("Chat template", "muted"), template_}, 6));
  setLayout(padded(column({row({label("New project", "heading"), free_space, make_media()}),
                           {row({{column({label("1  The model to build on", "muted"), model_,
                                          row({{hub_id_, 1}, fetch_, stop_}, 6)},
                                         6),
                                  1},
                                 {column({label("2  What it should learn from", "muted"), data_}, 6), 1}}),
                            4},
                           parts_,
                           {task_part_, 3},
                           {goal_part_, 3},
                           {controls_, 3},
                           formats_part_,
                           row({{column({label("Name", "muted"), name_}, 6), 1},
                                {trigger_part_, 1},
                                {regularization_, 1},
                                {template_part_, 1}}),
                           problem_,
                           row({{place_, 1}, elsewhere, preset_, create_})},
                          large_gap),
                   20));

  connect(model_, &Tile::clicked, this, &NewProjectForm::ask_for_model);
  connect(hub_id_, &QLineEdit::returnPressed, this, &NewProjectForm::choose_hub_model);
  for (QWidget* idle : {fetch_, stop_}) idle->hide();
  connect(hub_id_, &QLineEdit::textChanged, this, &NewProjectForm::show_state);
  connect(data_, &Tile::clicked, this, &NewProjectForm::ask_for_data);
  accept_drops(model_, [this](const fs::path& path) { choose_model(path); });
  accept_drops(data_, [this](const fs::path& path) { choose_data(path); });
  connect(name_, &QLineEdit::textChanged, this, &NewProjectForm::show_state);
  for (QLineEdit* field : {name_, trigger_})
    connect(field, &QLineEdit::returnPressed, create_, &QPushButton::click);
  start_over_with(medium_);
}

QLayout* NewProjectForm::make_media() {
  QBoxLayout* choices = row({}, page_margin);
  for (const auto& [medium, title] :
       {std::pair{Medium::images, "Image model"}, {Medium::text, "Language model"}}) {
    auto* choice = new QRadioButton(title);
    media_.addButton(choice, static_cast<int>(medium));
    choices->addWidget(choice);
  }
  // The arrow keys check a button without clicking it.
  connect(&media_, &QButtonGroup::idToggled, this, [this](int medium, bool chosen) {
    if (chosen && static_cast<Medium>(medium) != medium_) start_over_with(static_cast<Medium>(medium));
  });
  return choices;
}

// The first is chosen, and a tile's id is its place.
QBoxLayout* NewProjectForm::tile_row(QButtonGroup& group, const std::vector<Invitation>& invitations) {
  QBoxLayout* tiles = row({});
  for (const Invitation& invitation : invitations) {
    auto* tile = new Tile(invitation);
    tile->setCheckable(true);
    tile->setChecked(tiles->count() == 0);
    group.addButton(tile, tiles->count());
    tiles->addWidget(tile, tile_share);
    accept_drops(tile, [this, tile](const fs::path& path) {
      tile->setChecked(true);
      take_dropped(path);
    });
  }
  return tiles;
}

QLayout* NewProjectForm::make_tasks() {
  connect(&tasks_, &QButtonGroup::idToggled, this, [this](int task, bool chosen) {
    if (chosen) choose_aim(static_cast<TaskKind>(task), request_.goal);
  });
  return tile_row(tasks_, {{{}, "LoRA", "A small add-on to the model. Start here."},
                           {{}, "ControlNet", "Makes it follow edges, depth or a pose."},
                           {{}, "Embedding", "One new word. Tiny, and less exact."},
                           {{}, "Full fine-tune", "Learns the most, and needs the most VRAM."}});
}

QBoxLayout* NewProjectForm::make_goals() {
  connect(&goals_, &QButtonGroup::idToggled, this, [this](int goal, bool chosen) {
    if (chosen && goals_.button(goal) != edit_) {
      choose_aim(*request_.task, static_cast<Goal>(goal));
      choose_references({});
    }
    show_state();
  });
  QBoxLayout* tiles =
      tile_row(goals_, {{"person", "Person or character", "One face or figure"},
                        {"palette", "Style", "One look, of any subject"},
                        {"balloon-heart", "Pet or object", "One animal or thing, from many sides"}});
  edit_->setCheckable(true);
  goals_.addButton(edit_, tiles->count());
  tiles->addWidget(edit_, tile_share);
  const PathChosen take = [this](const fs::path& path) { choose_references(meant_folder(path)); };
  connect(edit_, &Tile::clicked, this, [this, take] {
    // The choice stays as it was if the dialog is cancelled.
    choose_references(request_.references);
    choose_folder(this, "Choose the images from before the edit", take);
  });
  accept_drops(edit_, take);
  return tiles;
}

void NewProjectForm::choose_references(const fs::path& folder) {
  const bool as_suggested = trigger_->text() == suggested_trigger(request_);
  request_.references = folder;
  if (as_suggested) trigger_->setText(suggested_trigger(request_));
  (folder.empty() ? goals_.button(static_cast<int>(request_.goal)) : edit_)->setChecked(true);
  folder.empty() ? edit_->forget_choice()
                 : edit_->show_choice(to_qt(folder.filename()), "Before the edit, paired by name", true);
  show_parts();
  if (!folder.empty()) show_state();
}

void NewProjectForm::set_medium(Medium medium) {
  medium_ = medium;
  const bool text = medium == Medium::text;
  media_.button(static_cast<int>(medium))->setChecked(true);
  model_->invite(
      {"box", "Choose a model",
       to_qt(concat("Click, or drop a ", text ? "folder" : "file", " of ", family_titles(medium)))});
  models_->show_medium(medium);
  name_->setPlaceholderText(text ? "my-assistant" : "my-dog");
  show_parts();
}

void NewProjectForm::show_parts() {
  const bool text = medium_ == Medium::text;
  const bool controlnet = request_.task == TaskKind::controlnet;
  data_->invite(text ? Invitation{"card-text", "Choose your text", "Click, or drop a file or a folder"}
                     : Invitation{"images", "Choose your images",
                                  controlnet ? "Click, or drop a folder. It takes thousands."
                                             : "Click, or drop a folder. Ten to thirty is plenty."});
  const bool has_tasks = !text && (family_ == nullptr || family_->tasks.size() > 1);
  const bool edits = !request_.references.empty();
  task_part_->setVisible(has_tasks);
  for (QAbstractButton* task : tasks_.buttons())
    task->setVisible(family_ == nullptr || family_->trains(static_cast<TaskKind>(tasks_.id(task))));
  edit_->setVisible(family_ != nullptr && family_->takes_references);
  // Among four, the longest title needs more than its share.
  goal_tiles_->setStretch(0, edit_->isHidden() ? tile_share : tile_share + 1);
  goal_title_->setText(QString("%1  What the images show").arg(has_tasks ? 4 : 3));
  controls_->setVisible(!text && controlnet);
  goal_part_->setVisible(!text && !controlnet);
  trigger_part_->setVisible(!text && !controlnet);
  trigger_title_->setText(request_.task == TaskKind::embedding ? "The new word, then the nearest known one"
                          : edits                              ? "The instruction, if there are no captions"
                                                               : "Trigger words, to call it up");
  regularization_->setVisible(!text && !edits && find_setting("dataset.prior")->applies_to(*request_.task));
  formats_part_->setVisible(text);
  template_part_->setVisible(text);
  preset_->offer_for(medium_, text ? std::nullopt : request_.task);
}

void NewProjectForm::start_over_with(Medium medium) {
  for (Background* reader : {&model_reader_, &data_reader_}) reader->cancel();
  for (Tile* tile : {model_, data_}) tile->forget_choice();
  for (fs::path* path : {&request_.data, &offered_data_}) path->clear();
  take_model({}, {});
  for (QString* problem : {&model_problem_, &data_problem_}) problem->clear();
  set_medium(medium);
  show_state();
}

void NewProjectForm::take_dropped(const fs::path& path) {
  std::error_code unknown;
  if (ascii_lower(path.extension().string()) == ".toml" || fs::exists(path / project_file_name, unknown)) {
    studio_.open_project(path, [this] { Q_EMIT studio_.page_wanted(Page::dataset); });
  } else {
    looks_like_model(path) ? choose_model(path) : choose_data(path);
  }
}

void NewProjectForm::ask_for_model() {
  const PathChosen take = [this](const fs::path& path) { choose_model(path); };
  medium_ == Medium::text ? choose_folder(this, "Choose a model's folder", take)
                          : choose_file(this, "Choose a model", model_filter, take);
}

void NewProjectForm::ask_for_data() {
  const PathChosen take = [this](const fs::path& path) { choose_data(path); };
  medium_ == Medium::text ? choose_file_or_folder(data_, "Choose your text", text_filter, take)
                          : choose_folder(this, "Choose a folder of images", take);
}

void NewProjectForm::choose_hub_model() {
  const std::string id = hub_id_->text().trimmed().toStdString();
  try {
    if (is_web_address(id)) return choose_model(hub_id_at(id));
    if (parse_hub_id(id)) return choose_model(id);
    creation_problem_ =
        "A Hugging Face id is an owner and a name, such as HuggingFaceTB/SmolLM2-135M-Instruct.";
  } catch (const InputError& error) {
    creation_problem_ = QString::fromUtf8(error.what());
  }
  show_state();
}

void NewProjectForm::show_download(const QString& name, const ProgressEvent& progress) {
  stop_->show();
  fetch_->hide();
  model_->show_choice(name,
                      progress.total > 1 ? "Downloading: " + readable_count(progress.done) + " of " +
                                               readable_count(progress.total) + " MiB"
                                         : "Looking it up…",
                      false);
}

// What has arrived is kept, and the next try goes on from there.
void NewProjectForm::stop_download() {
  model_reader_.cancel();
  model_->forget_choice();
  take_model({}, {});
  show_state();
}

void NewProjectForm::choose_model(const fs::path& path) { use_model({.path = model_path(path)}); }

void NewProjectForm::use_model(const ModelSettings& model) {
  if (model.path.is_absolute()) hub_id_->clear();
  parts_->show_model({}, {});
  read_model(model);
}

// An empty summary stands for no model.
void NewProjectForm::take_model(const ModelSettings& model, const ModelSummary& summary) {
  request_.model = model;
  family_ = summary.family.empty() ? nullptr : &family_named(summary.family);
  parts_->show_model(model, summary);
  if (family_ != nullptr && summary.medium == Medium::images && !family_->trains(*request_.task))
    tasks_.button(static_cast<int>(family_->tasks.front()))->setChecked(true);
  if (family_ == nullptr || !family_->takes_references) choose_references({});
  show_parts();
}

void NewProjectForm::read_model(const ModelSettings& model) {
  const QString name = model_name(model.path);
  request_.model.path.clear();
  model_problem_.clear();
  model_->show_choice(name, "Reading…", false);
  model_reader_.replace(
      [this, model, name](const std::stop_token& stop) {
        const auto report = [&](const ProgressEvent& progress) {
          QMetaObject::invokeMethod(this, [=, this] {
            if (!stop.stop_requested()) show_download(name, progress);
          });
        };
        studio_.download(model, report, stop);
        return studio_.engine.describe(model);
      },
      [this, model, name](const ModelSummary& summary) {
        const bool data_in_doubt = medium_ != summary.medium || data_reader_.busy();
        set_medium(summary.medium);
        take_model(model, summary);
        if (!stop_->isHidden()) models_->look_again();
        model_->show_choice(name, model_text(summary), true);
        show_state();
        if (data_in_doubt && !offered_data_.empty()) choose_data(offered_data_);
      },
      [this, name](const QString& problem) {
        model_problem_ = problem;
        // Where a companion's download has failed, its field stays, to try again or to choose a file.
        const bool has_parts = !parts_->isHidden();
        has_parts ? parts_->drop_downloads() : take_model({}, {});
        model_->show_choice(name, has_parts ? "It is not complete yet." : "Cannot be used. Choose another.",
                            false);
        show_state();
      });
  show_state();
}

void NewProjectForm::choose_data(const fs::path& path) {
  offered_data_ = path;
  request_.data.clear();
  data_problem_.clear();
  data_->show_choice(to_qt(path.filename()), "Looking…", false);
  // The form opens for images, so that says nothing of what the user wants.
  const bool undecided = medium_ == Medium::images && request_.model.path.empty();
  data_reader_.replace(
      [path, medium = undecided ? std::nullopt : std::optional(medium_)] {
        return look_at_data(path, medium);
      },
      [this](const ChosenData& found) {
        request_.data = found.path;
        set_medium(found.medium);
        data_->show_choice(to_qt(found.path.filename()), found.detail, true);
        if (!name_->isModified()) name_->setText(found.project_name);
        show_state();
      },
      [this](const QString& problem) {
        data_problem_ = problem;
        data_->show_choice(to_qt(offered_data_.filename()), "Cannot be used. Choose another.", false);
        show_state();
      });
  show_state();
}

void NewProjectForm::choose_aim(TaskKind task, Goal goal) {
  const bool as_suggested = trigger_->text() == suggested_trigger(request_);
  request_.task = task;
  request_.goal = goal;
  if (as_suggested) trigger_->setText(suggested_trigger(request_));
  show_parts();
}

fs::path NewProjectForm::project_folder() const {
  const QString name = name_->text().trimmed();
  return studio_.preferences.projects_folder() / to_path(name.isEmpty() ? "project" : name);
}

void NewProjectForm::show_state() {
  QStringList problems{model_problem_, data_problem_, std::exchange(creation_problem_, {})};
  if (!request_.model.path.empty()) problems = parts_->problems() + problems;
  // The arrow keys choose that tile without opening its dialog.
  const bool lacks_references = edit_->isChecked() && request_.references.empty();
  if (lacks_references) problems << "Press An edit, and choose the images from before the edit.";
  problems.removeAll("");
  if (!model_reader_.busy()) stop_->hide();
  fetch_->setVisible(stop_->isHidden() && !hub_id_->text().isEmpty());
  show_unless_empty(problem_, problems.join('\n'));
  place_->set_text("It will be kept in " + readable_path(studio_.preferences.projects_folder()));
  create_->setEnabled(!request_.model.path.empty() && parts_->problems().isEmpty() &&
                      !request_.data.empty() && !lacks_references && !creator_.busy());
  create_->setText(!creator_.busy()             ? "Create project"
                   : !creation_stage_.isEmpty() ? creation_stage_
                   : medium_ == Medium::text    ? "Reading the text…"
                                                : "Reading the images…");
}

// The next project may well build on the same model, but has data and words of its own.
void NewProjectForm::forget_subject() {
  data_->forget_choice();
  for (fs::path* path : {&request_.data, &offered_data_}) path->clear();
  name_->setText({});
  trigger_->setText(suggested_trigger(request_));
  choose_references({});
  controls_->start_over();
  regularization_->start_over();
  show_state();
}

void NewProjectForm::create() {
  // What a hidden part holds is kept for later, but is not part of this project.
  NewProject request = request_;
  request.folder = project_folder();
  if (task_part_->isHidden()) request.task.reset();
  if (!trigger_part_->isHidden()) request.trigger = trigger_->text().trimmed().toStdString();
  if (!controls_->isHidden()) request.controls = controls_->folder();
  if (!regularization_->isHidden()) {
    request.class_prompt = regularization_->prompt();
    request.regularization_images = regularization_->folder();
  }
  if (!template_part_->isHidden())
    request.model.chat_template = parse_choice<ChatTemplate>(template_->currentText().toStdString());
  creation_stage_.clear();
  creator_.replace(
      [this, request, preset = preset_->chosen()](const std::stop_token& stop) mutable {
        const auto show_stage = [this](const QString& stage) {
          QMetaObject::invokeMethod(this, [this, stage] {
            if (std::exchange(creation_stage_, stage) != stage) show_state();
          });
        };
        request.download = [&](const ModelSettings& model) {
          studio_.download(model, [&](const ProgressEvent&) { show_stage("Downloading…"); }, stop);
          show_stage({});
        };
        request.folder = first_free_path(request.folder);
        return preset ? create_from_preset(studio_.engine, request, *preset, stop)
                      : create_project(studio_.engine, request, stop);
      },
      [this](const CreatedProject& created) {
        forget_subject();
        const bool quantised = !created.base_reason.empty() &&
                               created.project.settings.precision.quantisation() != Quantisation::none;
        studio_.open_project(created.project.file, [this, quantised, reason = to_qt(created.base_reason)] {
          if (quantised) studio_.notices.post({.topic = "base", .mood = Mood::warning, .text = reason});
          Q_EMIT studio_.page_wanted(Page::dataset);
        });
      },
      [this](const QString& problem) {
        creation_problem_ = problem;
        show_state();
      });
  show_state();
}

}  // namespace halftune
