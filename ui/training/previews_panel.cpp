#include "ui/training/previews_panel.h"

#include "run/likeness.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

QString why_no_previews(const RunLog& log) {
  const bool off = log.exists() && log.project.settings.preview.every == 0;
  return off ? "Previews are switched off in the settings." : "Previews appear here as the run goes on.";
}

QString previewed_step_text(const RunLog& log, std::int64_t step) {
  QStringList facts{step == 0 ? "Before training" : "Step " + readable_count(step)};
  if (const StepScore score = step_score(log.previews.at(step)); score.previews > 0)
    facts << "likeness " + to_qt(likeness_text(score.likeness));
  if (log.checkpoints.contains(step)) facts << "saved";
  if (log.suggestion && log.suggestion->step == step) facts << "suggested";
  return facts.join(", ");
}

}  // namespace

PreviewsPanel::PreviewsPanel(Studio& studio)
    : studio_(studio), wall_(new PreviewWall(studio)), judgement_(new JudgementView(studio)) {
  set_look(this, "card");
  setAccessibleName("Previews panel");
  none_->setAlignment(Qt::AlignCenter);
  scrubber_->setAccessibleName("Previewed step");
  scrubber_->setToolTip("Go back to an earlier step's previews");
  scrubber_->setPageStep(1);
  QPushButton* all = button("Show all", {}, [&studio] { Q_EMIT studio.page_wanted(Page::previews); });
  set_look(all, "link");
  setLayout(column({row({label("Previews", "strong"), {step_, 1}, all}, large_gap),
                    {wall_, 1},
                    {answers_, 1},
                    {none_, 1},
                    scrubber_,
                    judgement_},
                   small_gap));
  layout()->setContentsMargins(large_gap, gap, large_gap, gap);
  connect(scrubber_, &QSlider::valueChanged, this, [this](int place) {
    chosen_ = place == scrubber_->maximum() ? std::nullopt : std::optional(steps_.at(place));
    refresh();
  });
  connect(&studio.run, &RunSession::replaced, this, [this] {
    chosen_.reset();
    wall_->show_previews({});
  });
}

void PreviewsPanel::refresh() {
  const RunLog& log = studio_.run.log();
  steps_.clear();
  for (const auto& [step, previews] : log.previews) steps_.push_back(step);
  if (chosen_ && !log.previews.contains(*chosen_)) chosen_.reset();
  const bool text = studio_.run_medium() == Medium::text;
  wall_->setVisible(!steps_.empty() && !text);
  answers_->setVisible(!steps_.empty() && text);
  scrubber_->setVisible(steps_.size() > 1);
  show_unless_empty(none_, steps_.empty() ? why_no_previews(log) : "");
  judgement_->refresh();
  steps_.empty() ? step_->set_text({}) : show_step();
}

void PreviewsPanel::show_step() {
  const RunLog& log = studio_.run.log();
  const std::int64_t step = chosen_.value_or(steps_.back());
  const auto place = std::ranges::find(steps_, step);
  const QSignalBlocker quiet(scrubber_);
  scrubber_->setMaximum(static_cast<int>(steps_.size()) - 1);
  scrubber_->setValue(static_cast<int>(place - steps_.begin()));
  step_->set_text(previewed_step_text(log, step));

  std::vector<PreviewEvent> previews = log.previews.at(step);
  if (studio_.run_medium() == Medium::text) return answers_->show_answers(previews, tuned_title(step));
  // The step before fills in for the prompts that are still being generated.
  if (!chosen_ && place != steps_.begin() && studio_.run.shown_state() != RunState::idle) {
    const std::vector<PreviewEvent>& before = log.previews.at(*std::prev(place));
    while (previews.size() < before.size()) previews.push_back(before[previews.size()]);
  }
  wall_->show_previews(previews);
}

}  // namespace halftune
