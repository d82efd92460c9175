#include "ui/state/project_check.h"

#include <QHashFunctions>
#include <QThreadPool>

namespace halftune {
namespace {

std::size_t stamp_of(const fs::path& file) {
  std::error_code unknown;
  return qHashMulti(0, fs::hash_value(file), fs::file_size(file, unknown),
                    fs::last_write_time(file, unknown).time_since_epoch().count());
}

// A sum, since a folder is listed in no particular order.
std::size_t stamp_of(const std::vector<DatasetSettings>& datasets) {
  std::size_t stamp = 0;
  for (const DatasetSettings& dataset : datasets) {
    stamp += stamp_of(dataset.path);
    std::error_code no_folder;
    for (fs::recursive_directory_iterator entry(dataset.path, fs::directory_options::skip_permission_denied,
                                                no_folder);
         entry != fs::end(entry); entry.increment(no_folder)) {
      stamp += stamp_of(entry->path());
    }
  }
  return stamp;
}

// Freeing a hundred thousand texts would hold the window up.
std::shared_ptr<const CheckReport> freed_in_background(CheckReport report) {
  return {new CheckReport(std::move(report)), [](const CheckReport* unused) {
            QThreadPool::globalInstance()->start([unused] { delete unused; });
          }};
}

}  // namespace

ProjectCheck::ProjectCheck(const Engine& engine, const ProjectDocument& document) : document_(document) {
  delay_.setSingleShot(true);
  delay_.setInterval(250);
  connect(&delay_, &QTimer::timeout, this, [this, &engine] { start(engine); });
  connect(&document, &ProjectDocument::opened, this, [this] { conclude(nullptr, {}); });
  connect(&document, &ProjectDocument::changed, this, &ProjectCheck::repeat);
  connect(&document, &ProjectDocument::medium_changed, this, [this] {
    conclude(nullptr, {});
    repeat();
  });
}

void ProjectCheck::repeat() {
  checker_.cancel();
  stamper_.cancel();
  delay_.start();
  Q_EMIT changed();
}

void ProjectCheck::repeat_if_texts_changed() {
  if (document_.medium() != Medium::text || under_way()) return;
  stamper_.replace([datasets = document_.settings().datasets] { return stamp_of(datasets); },
                   [this](std::size_t stamp) {
                     if (stamp != texts_stamp_) repeat();
                   });
}

void ProjectCheck::start(const Engine& engine) {
  // The report stays on show after a queued job or another program has left the GPU.
  Project project = document_.project();
  project.settings.train.has_device_alone = true;
  checker_.replace(
      [&engine, project = std::move(project), medium = document_.medium()](const std::stop_token& stop) {
        const std::size_t stamp = medium == Medium::text ? stamp_of(project.settings.datasets) : 0;
        return std::pair(stamp, engine.check(project, stop));
      },
      [this](std::pair<std::size_t, CheckReport> checked) {
        texts_stamp_ = checked.first;
        conclude(freed_in_background(std::move(checked.second)), {});
      },
      [this](const QString& problem) { conclude(nullptr, problem); });
}

void ProjectCheck::conclude(std::shared_ptr<const CheckReport> report, const QString& problem) {
  report_ = std::move(report);
  problem_ = problem;
  Q_EMIT changed();
}

}  // namespace halftune
