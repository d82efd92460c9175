#include "ui/previews/step_panel.h"

#include <QAbstractSpinBox>
#include <QRegularExpression>
#include <QRegularExpressionValidator>

#include "ui/common/layout.h"
#include "ui/common/text.h"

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
  strength_->setToolTip("How strongly the adapter acts. 0 is the model alone.");
  gguf_->setToolTip("One file, for llama.cpp and Ollama");
  setLayout(padded(column({row({{steps_, 1}, comfy_, gguf_, export_}), prompt_,
                           row({label("Seed", "muted"),
                                with_width(seed_, 84),
                                label("Strength", "muted"),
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

void StepPanel::suggest(std::int64_t wanted, const QString& prompt, std::int64_t seed) {
  for (int index = 0; index < steps_->count(); ++index) {
    if (std::abs(steps_->itemData(index).toLongLong() - wanted) <= std::abs(step() - wanted))
      steps_->setCurrentIndex(index);
  }
  if (!prompt_->isModified()) prompt_->setText(on_one_line(prompt));
  if (!seed_->isModified()) seed_->setText(QString::number(seed));
}

void StepPanel::start_trial() {
  const RunLog& log = studio_.run.log();
  studio_.notices.withdraw(trial_topic);
  trial_.start({log.project, log.medium, log.checkpoints.at(step()),
                with_line_breaks(prompt_->text()).toStdString(), seed_->text().toLongLong(),
                strength_->value()});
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
