#include "ui/training/judgement_view.h"

#include "project/schema.h"
#include "run/likeness.h"
#include "ui/common/text.h"

namespace halftune {

JudgementView::JudgementView(Studio& studio)
    : studio_(studio),
      see_(button({}, "star",
                  [&studio] {
                    if (const auto& suggestion = studio.run.log().suggestion)
                      studio.show_step(suggestion->step);
                  })),
      download_(button({}, "download", [this] { download(); })) {
  see_->setAccessibleName("Suggested step");
  see_->setToolTip("See it in Results, to try or export it");
  download_->setAccessibleName("Download the likeness model");
  setLayout(
      column({row({{column({reason_, trust_}, 0), 1}, see_}), row({{offer_, 1}, download_})}, small_gap));
}

// Another program may have downloaded it.
void JudgementView::showEvent(QShowEvent* /*event*/) {
  if (worker_.busy()) return;
  worker_.append([&engine = studio_.engine] { return engine.has_likeness_model(); },
                 [this](bool has_model) {
                   has_model_ = has_model;
                   refresh();
                 });
}

bool JudgementView::wants_scores() const {
  const RunLog& log = studio_.run.log();
  const Settings& settings = log.exists() ? log.project.settings : studio_.document.settings();
  const auto edits = [](const DatasetSettings& dataset) { return !dataset.references.empty(); };
  return find_setting("preview.score")->applies_to(studio_.run_medium(), settings.task) &&
         settings.preview.score == Switch::automatic && settings.preview.references.empty() &&
         std::ranges::none_of(settings.datasets, edits);
}

void JudgementView::refresh() {
  const RunLog& log = studio_.run.log();
  const Suggestion suggestion = log.suggestion.value_or(Suggestion());
  show_unless_empty(reason_, to_qt(suggestion.reason));
  show_unless_empty(trust_, to_qt(suggestion.trust));
  see_->setVisible(suggestion.step > 0);
  see_->setText("Suggested: step " + readable_count(suggestion.step));

  const bool unscored = wants_scores() && log.likeness.step.empty();
  const bool offers = unscored && has_model_ == false;
  const QString offer =
      "With DINOv2, previews get a likeness score and a warning of copies, and a step is suggested.";
  show_unless_empty(offer_, unscored && !news_.isEmpty() ? news_ : offers ? offer : "");
  download_->setVisible(offers);
  download_->setText(downloading_ ? "Cancel" : "Download " + to_qt(readable_bytes(likeness_model_bytes)));
}

void JudgementView::download() {
  if (std::exchange(downloading_, true)) {
    worker_.cancel();
    return end_download({});
  }
  news_ = "Downloading DINOv2…";
  refresh();
  worker_.replace(
      [this](const std::stop_token& stop) {
        const auto report = [&](const ProgressEvent& progress) {
          QMetaObject::invokeMethod(this, [=, this] {
            if (stop.stop_requested() || !downloading_ || progress.total <= 1) return;
            news_ = QString("Downloading DINOv2: %1 of %2 MiB").arg(progress.done).arg(progress.total);
            refresh();
          });
        };
        studio_.engine.download_likeness_model(report, stop);
      },
      [this] {
        has_model_ = true;
        end_download("DINOv2 is ready. Previews are scored from the next one on.");
      },
      [this](const QString& problem) { end_download(problem); });
}

void JudgementView::end_download(const QString& message) {
  downloading_ = false;
  news_ = message;
  refresh();
}

}  // namespace halftune
