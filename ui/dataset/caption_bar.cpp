#include "ui/dataset/caption_bar.h"

#include "ui/common/text.h"

namespace halftune {

CaptionBar::CaptionBar(Studio& studio, const ImageListModel& images) : studio_(studio), images_(images) {
  set_look(this, "card");
  progress_->setAccessibleName("Captioning progress");
  progress_->setTextVisible(false);
  progress_->setFixedWidth(220);
  QBoxLayout* line = row({{status_, 1}, progress_, stop_or_continue_, undo_, close_});
  line->setContentsMargins(large_gap, 6, 6, 6);
  setLayout(line);
  hide();
  poll_.setInterval(250);
  connect(&poll_, &QTimer::timeout, this, &CaptionBar::take_news);
  connect(&studio.document, &ProjectDocument::opened, this, &CaptionBar::forget);
  // The run needs the memory.
  connect(&studio.run, &RunSession::state_changed, this, [this] {
    if (studio_.run.active()) stop();
  });
}

void CaptionBar::start(const std::vector<const LibraryImage*>& images, Captioner captioner) {
  if (is_busy()) return;
  forget();
  captioner_ = std::move(captioner);
  for (const LibraryImage* image : images) {
    if (!image->damage.empty()) {
      damaged_.push_back(image->name);
      continue;
    }
    wanted_.push_back({{image->path, images_.dataset_of(*image).trigger, images_.edit_of(*image).cutout},
                       image->name,
                       image->caption_file,
                       image->caption});
  }
  go_on();
}

void CaptionBar::go_on() {
  if (studio_.run.active()) return show_outcome("Captioning has to wait until the run has ended.");
  std::vector<ImageToCaption> images;
  asked_.clear();
  for (std::size_t index = 0; index < wanted_.size(); ++index) {
    if (wanted_[index].is_done) continue;
    asked_.push_back(index);
    images.push_back(wanted_[index].image);
  }
  worker_ =
      std::make_unique<Worker>([this, captioner = captioner_, images = std::move(images)](Channel& channel) {
        yield_to_the_window();
        captioner(images, channel, [this](const CaptionedImage& result) { arrived_.post(result); });
        return FinishedEvent();
      });
  poll_.start();
  show_outcome();
  show_progress({"starting"});
  show();
}

void CaptionBar::stop() {
  if (!is_busy()) return;
  worker_->channel().send(Command::stop);
  status_->setText("Stopping…");
}

// A worker that has yet to end is not waited for.
void CaptionBar::forget() {
  stop();
  wanted_.clear();
  damaged_.clear();
  step_.reset();
  hide();
}

Captions CaptionBar::present_captions() const {
  Captions present;
  for (const LibraryImage& image : studio_.library.images())
    present.emplace(image.caption_file, image.caption);
  return present;
}

void CaptionBar::undo() {
  Q_EMIT studio_.about_to_save();
  Captions present = present_captions();
  Captions restored;
  for (const Wanted& one : wanted_) {
    if (one.written == present[one.caption_file]) restored[one.caption_file] = one.before;
  }
  studio_.library.set_captions("taking captions back", std::move(restored));
  forget();
}

void CaptionBar::take_captions() {
  const std::vector<CaptionedImage> results = arrived_.take();
  if (results.empty() || wanted_.empty()) return;
  Q_EMIT studio_.about_to_save();
  const Captions present = present_captions();
  Captions captions;
  for (const CaptionedImage& result : results) {
    Wanted& one = wanted_.at(asked_.at(result.index));
    one.is_done = true;
    if (!result.problem.empty()) damaged_.push_back(one.name);
    const auto held = present.find(one.caption_file);
    // A program may have written the file itself.
    if (result.caption.empty() || held == present.end() ||
        (held->second != one.before && held->second != result.caption))
      continue;
    one.written = captions[one.caption_file] = result.caption;
  }
  studio_.library.set_captions("captioning", std::move(captions), &step_);
}

void CaptionBar::take_news() {
  const std::vector<Event> events = worker_->channel().take_events();
  take_captions();
  for (const Event& event : events) {
    if (const auto* progress = std::get_if<ProgressEvent>(&event);
        progress != nullptr && !worker_->channel().stopping())
      show_progress(*progress);
    if (const auto* warning = std::get_if<WarningEvent>(&event))
      studio_.notices.post({"captioning", Mood::warning, to_qt(warning->message)});
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
      poll_.stop();
      worker_.reset();
      return show_outcome(to_qt(finished->error));
    }
  }
}

void CaptionBar::show_progress(const ProgressEvent& progress) {
  const bool captions = progress.activity == "captioning";
  const std::int64_t total = captions ? std::ssize(wanted_) : progress.total;
  const std::int64_t done = captions ? std::ranges::count_if(wanted_, &Wanted::is_done) : progress.done;
  status_->setText(captions ? "Captioning: " + readable_count(done) + " of " + readable_count(total)
                            : capitalised(to_qt(progress.activity)) + "…");
  progress_->setValue(static_cast<int>(100 * done / std::max<std::int64_t>(total, 1)));
}

void CaptionBar::show_outcome(const QString& problem) {
  const auto written =
      std::ranges::count_if(wanted_, [](const Wanted& one) { return one.written.has_value(); });
  const auto left = std::ranges::count(wanted_, false, &Wanted::is_done);
  QStringList parts{"Captioned " + (written < std::ssize(wanted_) ? readable_count(written) + " of " : "") +
                    counted(std::ssize(wanted_), "image") + '.'};
  if (!damaged_.empty()) parts << "Skipped, as damaged: " + to_qt(first_few(damaged_)) + '.';
  status_->setText((parts << problem).join(' ').trimmed());
  set_look(status_, problem.isEmpty() ? "" : "error");
  stop_or_continue_->setText(is_busy() ? "Stop captioning" : "Continue");
  close_->setVisible(!is_busy());
  progress_->setVisible(is_busy());
  // The keyboard must not pass from here to Undo, under somebody's finger.
  if (!is_busy() && left == 0 && stop_or_continue_->hasFocus()) close_->setFocus();
  stop_or_continue_->setVisible(is_busy() || left > 0);
  undo_->setVisible(!is_busy() && written > 0);
  if (!wanted_.empty()) show();
}

}  // namespace halftune
