#include "ui/previews/step_panel.h"

#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

StepPanel::StepPanel(Studio& studio, const std::function<void(std::int64_t step)>& go_to)
    : studio_(studio), exporter_(studio, this) {
  gguf_->setToolTip("Only the LoRA, as one file for llama.cpp's --lora");
  peft_->setToolTip("Only the LoRA, as a folder for transformers, vLLM and further training");
  steps_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(column({row({{steps_, 1}, comfy_, export_, gguf_, peft_}), model_}));
  connect(steps_, &QComboBox::activated, this,
          [this, go_to](int index) { go_to(steps_->itemData(index).toLongLong()); });
}

void StepPanel::show_step(std::int64_t step) {
  step_ = step;
  const RunLog& log = studio_.run.log();
  int index = 0;
  for (const auto& [saved, checkpoint] : log.checkpoints) {
    if (index == steps_->count()) steps_->addItem({});
    steps_->setItemData(index, qlonglong{saved});
    steps_->setItemText(index++, "Saved step " + readable_count(saved) +
                                     (saved == log.validations.best_step ? ", the best" : ""));
  }
  while (steps_->count() > index) steps_->removeItem(index);
  steps_->setPlaceholderText(step == 0 ? "Choose a saved step"
                                       : "Step " + readable_count(step) + " is not saved");
  steps_->setCurrentIndex(steps_->findData(qlonglong{step}));
  steps_->setEnabled(index > 0);
  steps_->update();

  for (QPushButton* action : {export_, comfy_, gguf_, peft_}) {
    action->setEnabled(log.checkpoints.contains(step));
    action->setVisible(writes() == (action == gguf_ || action == peft_));
  }
  model_->show_step(step);
}

}  // namespace halftune
