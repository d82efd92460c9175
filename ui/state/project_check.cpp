#include "ui/state/project_check.h"

namespace halftune {

ProjectCheck::ProjectCheck(const Engine& engine, const ProjectDocument& document) {
  delay_.setSingleShot(true);
  delay_.setInterval(250);
  connect(&delay_, &QTimer::timeout, this, [&] {
    checker_.replace([&engine, project = document.project()](
                         const std::stop_token& stop) { return engine.check(project, stop); },
                     [this](CheckReport report) { conclude(std::move(report), {}); },
                     [this](const QString& problem) { conclude(std::nullopt, problem); });
  });
  connect(&document, &ProjectDocument::opened, this, [this] { conclude(std::nullopt, {}); });
  connect(&document, &ProjectDocument::changed, this, &ProjectCheck::repeat);
}

void ProjectCheck::repeat() {
  checker_.cancel();
  delay_.start();
  Q_EMIT changed();
}

void ProjectCheck::conclude(std::optional<CheckReport> report, const QString& problem) {
  report_ = std::move(report);
  problem_ = problem;
  Q_EMIT changed();
}

}  // namespace halftune
