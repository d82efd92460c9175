#include "ui/training/rail_progress.h"

#include "ui/common/text.h"

namespace halftune {

RailProgress::RailProgress(const Studio& studio) : studio_(studio) {
  bar_->setTextVisible(false);
  bar_->setAccessibleName("Training progress");
  words_->setAlignment(Qt::AlignCenter);
  setLayout(padded(column({bar_, words_}, 2), small_gap));
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  connect(&studio.run, &RunSession::log_changed, this, &RailProgress::refresh);
  connect(&studio.run, &RunSession::state_changed, this, &RailProgress::refresh);
  connect(&studio.queue, &QueueWatch::changed, this, &RailProgress::refresh);
  hide();
}

void RailProgress::refresh() {
  const RunState state = studio_.run.shown_state();
  const QueuedJob* job = state == RunState::idle ? studio_.queue.running_job() : nullptr;
  setVisible(state != RunState::idle || job != nullptr);
  const RunLog& log = studio_.run.log();
  const std::int64_t step = job != nullptr ? job->step : log.step();
  const std::int64_t steps = job != nullptr ? job->steps : log.steps();
  bar_->setValue(steps > 0 ? static_cast<int>(100 * step / steps) : 0);
  words_->setText(state == RunState::paused ? "Paused"
                  : steps > 0               ? QString::number(bar_->value()) + '%'
                                            : "Starting");
  setToolTip(steps > 0 ? "Step " + readable_count(step) + " of " + readable_count(steps) : "");
}

}  // namespace halftune
