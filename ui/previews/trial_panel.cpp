#include "ui/previews/trial_panel.h"

#include <QKeyEvent>
#include <QRegularExpression>
#include <QRegularExpressionValidator>

#include "base/error.h"
#include "project/model_defaults.h"
#include "run/check_totals.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* trial_topic = "trial";

bool takes_steps(RunState state) { return state != RunState::idle && state != RunState::paused; }

// As previews choose it: that of a conversation that opens with this question, or else the commonest.
std::string system_message_for(const std::string& prompt, const std::vector<CheckedText>& examples) {
  std::map<std::string_view, std::int64_t> counts;
  std::string_view usual;
  for (const CheckedText& example : examples) {
    if (!example.system) continue;
    if (example.prompt == prompt) return *example.system;
    const std::int64_t count = ++counts[*example.system];
    if (count > counts[usual]) usual = *example.system;
  }
  return std::string(usual);
}

}  // namespace

TrialPanel::TrialPanel(Studio& studio, TryShelf& shelf, Page page)
    : studio_(studio),
      shelf_(shelf),
      page_(std::move(page)),
      trial_(studio.engine, {.progressed = [this](const ProgressEvent& progress) { show_progress(progress); },
                             .grew =
                                 [this](const KeptTry& tried) {
                                   if (wanted_) page_.show_try(tried);
                                 },
                             .ended = [this](const FinishedEvent& finished) { conclude(finished); }}),
      chat_(
          studio.engine,
          [this] {
            status_->set_text(chat_.status());
            page_.show_chat(chat_.turns(), /*reveals=*/false);
          },
          [this](const QString& error) { conclude_turn(error); }) {
  set_look(this, "card");
  seed_->setValidator(new QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), this));
  strength_->setAccessibleName("Strength");
  strength_->setRange(-4, 4);
  strength_->setSingleStep(0.1);
  strength_->setButtonSymbols(QAbstractSpinBox::NoButtons);
  status_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);

  QBoxLayout* inputs = row({strength_field_, titled_field("Seed", seed_, 84)});
  for (QWidget* field : options_->fields()) inputs->addWidget(field);
  inputs->addLayout(column({free_space, row({{status_, 1}, new_chat_, try_})}, 0), 1);
  setLayout(padded(
      column({row({{prompt_, 3}, {system_, 2}, {options_->negative_prompt(), 2}, {control_, 3}}), inputs}),
      large_gap));
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);

  for (QLineEdit* field : {prompt_, system_, seed_})
    connect(field, &QLineEdit::returnPressed, this, &TrialPanel::submit);
  connect(strength_->findChild<QLineEdit*>(), &QLineEdit::returnPressed, this, &TrialPanel::submit);
  connect(&studio.run, &RunSession::state_changed, this, &TrialPanel::refresh);
  connect(&studio.document, &ProjectDocument::changed, this, &TrialPanel::refresh);
  connect(&studio.document, &ProjectDocument::family_changed, this, &TrialPanel::refresh);
  connect(&studio.check, &ProjectCheck::changed, this, &TrialPanel::suggest_system);
  connect(&studio.run, &RunSession::replaced, this, &TrialPanel::start_over);
  connect(&studio.queue, &QueueWatch::changed, this, &TrialPanel::spare_memory);
  start_over();
}

void TrialPanel::hideEvent(QHideEvent* event) {
  QFrame::hideEvent(event);
  spare_memory();
}

void TrialPanel::keyPressEvent(QKeyEvent* event) {
  if (busy() && event->key() == Qt::Key_Escape) return stop();
  QFrame::keyPressEvent(event);
}

bool TrialPanel::has_the_machine() const { return !takes_steps(studio_.run.shown_state()); }

void TrialPanel::stop() {
  trial_.stop();
  chat_.stop();
}

// A reply that is being written may end first, unless a run needs the room.
void TrialPanel::spare_memory() {
  const bool is_in_the_way = !isVisible() || studio_.queue.running_job() != nullptr;
  if (takes_steps(studio_.run.shown_state()) || (is_in_the_way && !chat_.busy())) chat_.unload();
}

void TrialPanel::start_over() {
  wanted_ = false;
  trial_.stop();
  chat_.clear();
  chat_.unload();
  step_ = 0;
  studio_.notices.withdraw(trial_topic);
  for (QLineEdit* field : {prompt_, system_, seed_}) field->setText({});
  strength_->setValue(1);
  options_->start_over();
  const Settings& settings = studio_.run.log().project.settings;
  control_->start_over(preview_source(settings) == "reference", trains_on_edges(settings));
}

void TrialPanel::refresh() {
  const RunLog& log = studio_.run.log();
  // The project's settings are those that the user can see and change.
  const Settings& own = log.project.settings;
  const bool is_own = studio_.shows_own_run();
  options_->follow(is_own ? with_defaults_of(studio_.document.settings(), own) : own,
                   {log.medium, own.task, is_own ? studio_.document.kind().family : nullptr});
  const TaskKind task = log.project.settings.task;
  system_->setVisible(writes());
  control_->setVisible(!preview_source(log.project.settings).empty());
  strength_field_->setVisible(has_strength(task));
  strength_->setToolTip("How strongly the " + to_qt(result_title(log.project.settings)) +
                        " acts. 0 is the model alone.");

  const bool saved = log.checkpoints.contains(step_);
  const bool free = has_the_machine();
  spare_memory();
  try_->setEnabled(busy() || (saved && free));
  try_->setIcon(themed_icon(writes() ? "pen" : "brush"));
  try_->setText(!busy() ? "Generate" : writes() ? "Stop" : "Cancel");
  new_chat_->setVisible(writes());
  new_chat_->setEnabled(!chat_.turns().empty());
  prompt_->setPlaceholderText(chat_.remembers(step_) ? "Your next message" : "A prompt to try");
  page_.state_changed();
  if (trial_.busy()) return;
  status_->set_text(chat_.busy()            ? chat_.status()
                    : !saved                ? "Not a saved step"
                    : !free                 ? "Pause the run to generate"
                    : chat_.step() == step_ ? chat_.status()
                                            : "");
}

void TrialPanel::show_step(std::int64_t step, const QString& prompt, std::int64_t seed,
                           const fs::path& preview) {
  step_ = step;
  if (!prompt_->isModified()) prompt_->setText(on_one_line(prompt));
  if (!seed_->isModified()) seed_->setText(QString::number(seed));
  control_->suggest(preview);
  suggest_system();
  refresh();
}

void TrialPanel::adopt(const KeptTry& tried) {
  if (writes()) begin_new_chat();
  for (const auto& [field, text] :
       {std::pair{prompt_, tried.prompt}, {system_, tried.system}, {seed_, concat(tried.preview.seed)}}) {
    field->setText(on_one_line(to_qt(text)));
    field->setModified(true);
  }
  if (tried.kind != TryKind::grid) strength_->setValue(tried.axes.strengths.front());
  options_->adopt(tried.preview);
  prompt_->setFocus();
}

void TrialPanel::suggest_system() {
  if (!writes() || system_->isModified() || chat_.busy() || chat_.remembers(step_)) return;
  const auto& report = studio_.check.report();
  const auto& datasets = studio_.run.log().project.settings.datasets;
  const std::string message =
      report && studio_.shows_own_run()
          ? system_message_for(with_line_breaks(prompt_->text()).toStdString(), report->texts)
      : datasets.empty() ? ""
                         : datasets.front().system;
  system_->setText(on_one_line(to_qt(message)));
  system_->setCursorPosition(0);
}

void TrialPanel::submit() {
  if (!busy()) try_->click();
}

std::optional<TrialRequest> TrialPanel::read_request() {
  if (!control_->isHidden() && control_->control().file.empty()) {
    control_->ask_for_image();
    return std::nullopt;
  }
  studio_.notices.withdraw(trial_topic);
  TrialRequest request;
  request.project = studio_.run.log().project;
  try {
    request.project.settings.preview = options_->read(request.project.settings);
  } catch (const InputError& refusal) {
    studio_.notices.post({.topic = trial_topic, .text = refusal.what()});
    return std::nullopt;
  }
  strength_->interpretText();
  request.prompt = with_line_breaks(prompt_->text()).toStdString();
  request.seed = seed_->text().toLongLong();
  request.strength = strength_->value();
  request.control = control_->control();
  if (writes() && system_->isEnabled()) request.system = with_line_breaks(system_->text()).toStdString();
  return request;
}

void TrialPanel::start_trial() {
  const RunLog& log = studio_.run.log();
  if (!log.checkpoints.contains(step_)) return;
  if (chat_.remembers(step_) && prompt_->text().trimmed().isEmpty()) return;
  std::optional<TrialRequest> request = read_request();
  if (!request) return;
  request->checkpoint = log.checkpoints.at(step_);
  again_ = [this] { submit(); };
  writes() ? ask_model(*request) : generate(*request, TryKind::image, {{step_}, {request->strength}});
}

void TrialPanel::generate_grid(const GridAxes& axes) {
  if (busy() || !has_the_machine()) return;
  again_ = [this, axes] { generate_grid(axes); };
  if (const auto request = read_request()) generate(*request, TryKind::grid, axes);
}

void TrialPanel::generate(const TrialRequest& request, TryKind kind, const GridAxes& axes) {
  wanted_ = true;
  trial_.start(request, kind, axes, shelf_.store());
  status_->set_text("Loading the model…");
  refresh();
}

void TrialPanel::ask_model(const TrialRequest& request) {
  wanted_ = true;
  message_ = prompt_->text();
  chat_.ask(request);
  asked_ = {.kind = TryKind::chat, .prompt = chat_.turns().front().prompt, .system = request.system};
  asked_.preview = request.project.settings.preview;
  asked_.preview.seed = request.seed;
  asked_.axes = {{request.checkpoint.step}, {request.strength}};
  asked_.turns = chat_.turns();
  page_.show_chat(chat_.turns(), /*reveals=*/true);
  prompt_->clear();
  prompt_->setModified(false);
  prompt_->setFocus();
  refresh();
}

void TrialPanel::show_progress(const ProgressEvent& progress) {
  status_->set_text(QString("Generating: %1 of %2").arg(progress.done).arg(progress.total));
}

void TrialPanel::conclude(const FinishedEvent& finished) {
  refresh();
  if (!wanted_) return;
  if (finished.status == Outcome::failed) report_failure(to_qt(finished.error));
}

void TrialPanel::report_failure(const QString& error) {
  studio_.notices.post({.topic = trial_topic, .text = error, .ways_forward = {{"Try again", again_}}});
}

void TrialPanel::conclude_turn(const QString& error) {
  if (!wanted_) return;
  const bool gets_message_back = prompt_->text().isEmpty() && !chat_.remembers_last_question();
  page_.show_chat(chat_.turns(), /*reveals=*/true);
  // A turn that has no reply is taken back.
  if (chat_.turns().size() == asked_.turns.size()) {
    asked_.turns = chat_.turns();
    shelf_.keep_chat(asked_);
  }
  if (gets_message_back) {
    prompt_->setText(message_);
    prompt_->setModified(true);
  }
  if (!error.isEmpty()) report_failure(error);
  refresh();
}

void TrialPanel::begin_new_chat() {
  wanted_ = false;
  chat_.clear();
  page_.show_chat({}, /*reveals=*/true);
  prompt_->setFocus();
  prompt_->selectAll();
  refresh();
}

}  // namespace halftune
