#include "ui/previews/step_panel.h"

#include "ui/common/button_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/previews/result_table.h"

namespace halftune {

StepPanel::StepPanel(Studio& studio, TryShelf& shelf, const std::function<void(std::int64_t step)>& go_to)
    : studio_(studio), shelf_(shelf), exporter_(studio, this), deleter_(studio, this) {
  gguf_->setToolTip("Only the LoRA, as one file for llama.cpp's --lora");
  peft_->setToolTip("Only the LoRA, as a folder for transformers, vLLM and further training");
  merge_->setToolTip("A copy of the whole model, with this step built in");
  steps_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(column({row({{steps_, 1}, star_, merge_, comfy_, export_, gguf_, peft_}, 6), model_}));
  connect(steps_, &QComboBox::activated, this,
          [this, go_to](int index) { go_to(steps_->itemData(index).toLongLong()); });
}

void StepPanel::list_steps() {
  const RunLog& log = studio_.run.log();
  int index = 0;
  for (const auto& [saved, checkpoint] : log.checkpoints) {
    if (index == steps_->count()) steps_->addItem({});
    const QStringList distinctions = distinctions_of(saved, log, shelf_.pick());
    steps_->setItemData(index, qlonglong{saved});
    steps_->setItemText(index++, distinctions.isEmpty() ? "Saved step " + readable_count(saved)
                                                        : step_title(saved) + ", " + distinctions.join(", "));
  }
  while (steps_->count() > index) steps_->removeItem(index);
  steps_->setPlaceholderText(step_ == 0 ? "Choose a saved step" : step_title(step_) + " is not saved");
  steps_->setCurrentIndex(steps_->findData(qlonglong{step_}));
  steps_->setEnabled(index > 0);
  steps_->update();
}

void StepPanel::show_step(std::int64_t step, double strength) {
  step_ = step;
  strength_ = strength;
  list_steps();
  const RunLog& log = studio_.run.log();
  for (QPushButton* action : {star_, merge_, export_, comfy_, gguf_, peft_})
    action->setEnabled(log.checkpoints.contains(step));
  const bool is_adapter = trains_adapter(log.project.settings.task);
  export_->setVisible(!writes() || !is_adapter);
  comfy_->setVisible(!writes());
  for (QPushButton* action : {gguf_, peft_}) action->setVisible(writes() && is_adapter);
  merge_->setVisible(is_adapter);

  const bool is_pick = step != 0 && step == shelf_.pick();
  star_->setIcon(is_pick ? themed_icon("star-fill", &Colours::warning) : themed_icon("star"));
  star_->setAccessibleName(is_pick ? "Take the star away" : "Star this step as your pick");
  star_->setToolTip(star_->accessibleName());
  model_->show_step(step);
}

void StepPanel::add_entries_to(QMenu& menu) {
  const RunLog& log = studio_.run.log();
  if (!log.checkpoints.contains(step_)) return;
  add_buttons_to(menu, {star_, export_, comfy_, gguf_, peft_, merge_});
  menu.addAction("Delete this checkpoint…", this,
                 [this, output = log.project.settings.output, id = log.stored_id, step = step_] {
                   deleter_.offer_steps(output, id, step);
                 })
      ->setEnabled(studio_.run.shown_state() == RunState::idle);
}

}  // namespace halftune
