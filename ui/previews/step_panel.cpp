#include "ui/previews/step_panel.h"

#include <QAbstractSpinBox>
#include <QRegularExpression>
#include <QRegularExpressionValidator>

#include "ui/common/layout.h"
#include "ui/common/model_text.h"

namespace halftune {
namespace {

constexpr const char* trial_topic = "trial";

}  // namespace

StepPanel::StepPanel(Studio& studio, std::function<void(const PreviewEvent&)> show_trial)
    : studio_(studio),
      show_trial_(std::move(show_trial)),
      exporter_(studio, this),
      trial_(
          studio.engine, [this](const ProgressEvent& progress) { show_progress(progress); },
          [this](const FinishedEvent& finished, const PreviewEvent& result) { conclude(finished, result); }) {
  set_look(this, "card");
  steps_->setPlaceholderText("No saved step");
  seed_->setValidator(new QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), this));
  strength_->setAccessibleName("Strength");
  strength_->setRange(-2, 2);
  strength_->setSingleStep(0.1);
  strength_->setValue(1);
  strength_->setButtonSymbols(QAbstractSpinBox::NoButtons);
  gguf_->setToolTip("One file, for llama.cpp and Ollama");
  setLayout(padded(column({row({{steps_, 1}, comfy_, gguf_, export_}), prompt_, control_,
                           row({label("Seed", "muted"),
                                with_width(seed_, 84),
                                strength_title_,
                                with_width(strength_, 56),
                                {status_, 1},
                                try_})}),
                   large_gap));
  for (QLineEdit* field : {prompt_, seed_}) {
    connect(field, &QLineEdit::returnPressed, this, [this] {
      if (!trial_.busy()) try_->click();
    });
  }
  connect(&studio.run, &RunSession::state_changed, this, &StepPanel::refresh);
  connect(&studio.run, &RunSession::replaced, this, [this] {
    trial_.stop();
    steps_->clear();
    for (QLineEdit* field : {prompt_, seed_}) field->setModified(false);
    const auto& datasets = studio_.run.log().project.settings.datasets;
    control_->start_over(!datasets.empty() && datasets.front().controls.empty());
  });
}

void StepPanel::refresh() {
  const RunSession& run = studio_.run;
  for (const auto& [saved, checkpoint] : run.log().checkpoints) {
    if (steps_->findData(qlonglong{saved}) < 0) steps_->addItem({}, qlonglong{saved});
    steps_->setItemText(steps_->findData(qlonglong{saved}),
                        "Saved step " + readable_count(saved) +
                            (saved == run.log().validations.best_step ? ", the best" : ""));
  }
  if (steps_->currentIndex() < 0) steps_->setCurrentIndex(steps_->count() - 1);
  const bool any = steps_->count() > 0;
  // A second copy of the model may not fit beside a step.
  const bool free = !run.active() || run.state() == RunState::paused;
  for (QWidget* part : std::initializer_list<QWidget*>{steps_, export_, comfy_, gguf_}) part->setEnabled(any);
  const TaskKind task = run.log().project.settings.task;
  control_->setVisible(task == TaskKind::controlnet);
  for (QWidget* part : std::initializer_list<QWidget*>{strength_title_, strength_})
    part->setVisible(task == TaskKind::lora || task == TaskKind::controlnet);
  strength_->setToolTip("How strongly the " + result_text(task) + " acts. 0 is the model alone.");
  comfy_->setVisible(!writes());
  gguf_->setVisible(writes());
  export_->setText(writes() ? "Export PEFT…" : "Export…");
  export_->setToolTip(writes() ? "A folder, for transformers, vLLM and further training" : "");
  const QString verb = writes() ? "write" : "draw";
  try_->setEnabled(trial_.busy() || (any && free));
  try_->setIcon(themed_icon(writes() ? "pen" : "brush"));
  try_->setText(trial_.busy() ? "Cancel" : capitalised(verb));
  if (!trial_.busy()) status_->set_text(any && !free ? "Pause the run to " + verb : "");
}

void StepPanel::suggest(std::int64_t wanted, const QString& prompt, std::int64_t seed,
                        const fs::path& preview) {
  for (int index = 0; index < steps_->count(); ++index) {
    if (std::abs(steps_->itemData(index).toLongLong() - wanted) <= std::abs(step() - wanted))
      steps_->setCurrentIndex(index);
  }
  if (!prompt_->isModified()) prompt_->setText(on_one_line(prompt));
  if (!seed_->isModified()) seed_->setText(QString::number(seed));
  control_->suggest(preview);
}

void StepPanel::start_trial() {
  const RunLog& log = studio_.run.log();
  if (!control_->isHidden() && control_->control().file.empty()) return control_->ask_for_picture();
  studio_.notices.withdraw(trial_topic);
  trial_.start({log.project, log.medium, log.checkpoints.at(step()),
                with_line_breaks(prompt_->text()).toStdString(), seed_->text().toLongLong(),
                strength_->value(), control_->control()});
  status_->set_text("Loading the model…");
  refresh();
}

void StepPanel::show_progress(const ProgressEvent& progress) {
  status_->set_text(
      QString(writes() ? "Writing: %1 of %2" : "Drawing: %1 of %2").arg(progress.done).arg(progress.total));
}

void StepPanel::conclude(const FinishedEvent& finished, const PreviewEvent& result) {
  refresh();
  if (finished.status == Outcome::completed) show_trial_(result);
  if (finished.status != Outcome::failed) return;
  studio_.notices.post({.topic = trial_topic,
                        .text = to_qt(finished.error),
                        .ways_forward = {{"Try again", [this] { try_->click(); }}}});
}

}  // namespace halftune
