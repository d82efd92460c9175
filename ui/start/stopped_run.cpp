#include <ranges>

#include "ui/common/text.h"
#include "ui/common/thumbnails.h"
#include "ui/common/widgets.h"
#include "ui/start/start_parts.h"

namespace halftune {
namespace {

constexpr int thumbnail_side = 52;
// A run from before these has been left for good, and the History page still has it.
constexpr std::size_t runs_looked_at = 5;

struct StoppedRun {
  StoredRun stored;
  fs::path preview;  // the newest image, if there is any
};

bool still_resumes(const History& history, const StoredRun& run) {
  if (run.status != RunStatus::stopped && run.status != RunStatus::interrupted) return false;
  try {
    history.resume_request(run.id);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::optional<StoppedRun> find_stopped_run() {
  if (std::error_code absent; !fs::exists(history_file(), absent)) return std::nullopt;
  const History history;
  const std::vector<StoredRun> runs = history.runs();
  std::set<fs::path> projects;
  for (const StoredRun& run : runs | std::views::take(runs_looked_at)) {
    if (!projects.insert(run.project.file).second || !still_resumes(history, run)) continue;
    StoppedRun found{run};
    std::int64_t newest = -1;
    if (run.medium == Medium::text) return found;
    history.replay(run.id, [&](const Event& event) {
      const auto* preview = std::get_if<PreviewEvent>(&event);
      if (preview != nullptr && std::exchange(newest, preview->step) != preview->step)
        found.preview = preview->path;
    });
    return found;
  }
  return std::nullopt;
}

class RunThumbnail final : public QWidget {
 public:
  RunThumbnail() {
    setFixedSize(thumbnail_side, thumbnail_side);
    setAccessibleName("Its last preview");
    connect(&thumbnails_, &Thumbnails::loaded, this, qOverload<>(&QWidget::update));
  }

  void show_run(const StoppedRun& run) {
    path_ = run.preview;
    icon_ = themed_icon(run.stored.medium == Medium::text ? "chat-left-text" : "image", &Colours::muted);
    update();
  }

 private:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    const QPixmap image = path_.empty() ? QPixmap() : thumbnails_.find(path_).pixmap;
    draw_image(painter, image, rect());
    if (image.isNull()) icon_.paint(&painter, rect().marginsRemoved({14, 14, 14, 14}));
  }

  fs::path path_;
  QIcon icon_;
  Thumbnails thumbnails_{2 * thumbnail_side};
};

class StoppedRunBar final : public QWidget {
 public:
  StoppedRunBar(Studio& studio, const RunControls& controls) : studio_(studio) {
    const auto then = [this](const Studio::Then& next) {
      return [this, next] { studio_.open_run(run_, next); };
    };
    card_ = card(row({thumbnail_,
                      {column({free_space, name_, progress_, free_space}, 2), 1},
                      button("Show", {}, then([&studio] { Q_EMIT studio.page_wanted(Page::training); })),
                      primary_button("Resume", "skip-end-fill",
                                     then([resume = controls.resume] { resume->trigger(); }))},
                     large_gap),
                 gap);
    setLayout(column({card_}));
    card_->hide();
    connect(&studio.run, &RunSession::state_changed, this, &StoppedRunBar::refresh);
    connect(&studio.run, &RunSession::recorded, this, &StoppedRunBar::refresh);
  }

 private:
  // Other pages and other programs change the history too.
  void showEvent(QShowEvent* /*event*/) override { refresh(); }

  void refresh() {
    reader_.cancel();
    if (studio_.run.active() || !isVisible()) return card_->hide();
    reader_.append(
        find_stopped_run, [this](const std::optional<StoppedRun>& found) { show_run(found); },
        // The History page says what is wrong with the database.
        [this](const QString&) { card_->hide(); });
  }

  void show_run(const std::optional<StoppedRun>& found) {
    card_->setVisible(found.has_value());
    if (!found) return;
    run_ = found->stored;
    thumbnail_->show_run(*found);
    name_->set_text(to_qt(run_.name()));
    progress_->set_text(
        QString(run_.status == RunStatus::stopped ? "Stopped" : "Cut off") +
        (run_.steps == 0 ? " before its first step"
                         : " at step " + readable_count(run_.step) + " of " + readable_count(run_.steps)));
  }

  Studio& studio_;
  StoredRun run_;
  RunThumbnail* thumbnail_ = new RunThumbnail;
  ElidedLabel* name_ = new ElidedLabel("strong");
  ElidedLabel* progress_ = new ElidedLabel("muted");
  QWidget* card_;
  Background reader_;
};

}  // namespace

QWidget* make_stopped_run(Studio& studio, const RunControls& controls) {
  return new StoppedRunBar(studio, controls);
}

}  // namespace halftune
