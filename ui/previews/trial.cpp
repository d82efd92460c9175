#include "ui/previews/trial.h"

#include "results/grid.h"
#include "ui/common/background.h"

namespace halftune {

Trial::Trial(const Engine& engine, Listener listener) : engine_(engine), listener_(std::move(listener)) {
  poll_.setInterval(100);
  connect(&poll_, &QTimer::timeout, this, &Trial::take_events);
}

void Trial::start(const TrialRequest& request, TryKind kind, const GridAxes& axes, const KeptTries& store) {
  if (busy()) return;
  worker_ = std::make_unique<Worker>([this, request, kind, axes, store](Channel& channel) {
    yield_to_the_window();
    const Grid grid(engine_, request, axes);
    KeptTry tried = store.begin(kind, axes);
    tried.prompt = request.prompt;
    tried.preview = grid.settings();
    const std::vector<fs::path> files = KeptTries::image_files(tried);
    bool is_kept = false;
    grid.generate(files, channel, [&](std::size_t image) {
      tried.images.at(image) = files.at(image);
      if (!std::exchange(is_kept, true)) store.keep(tried);
      news_.post(tried);
    });
    if (kind == TryKind::grid) {
      tried.sheet = KeptTries::sheet_file(tried);
      save_png(grid.sheet(files), tried.sheet);
      news_.post(tried);
    }
    return FinishedEvent();
  });
  poll_.start();
}

void Trial::stop() {
  if (busy()) worker_->channel().send(Command::stop);
}

void Trial::take_events() {
  const std::vector<Event> events = worker_->channel().take_events();
  if (const std::vector<KeptTry> states = news_.take(); !states.empty()) listener_.grew(states.back());
  for (const Event& event : events) {
    if (const auto* progress = std::get_if<ProgressEvent>(&event)) listener_.progressed(*progress);
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
      poll_.stop();
      worker_.reset();
      return listener_.ended(*finished);
    }
  }
}

}  // namespace halftune
