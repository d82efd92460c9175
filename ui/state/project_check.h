#pragma once

#include <QTimer>

#include "run/engine.h"
#include "ui/state/project_document.h"

namespace halftune {

// The engine's check of the open project, repeated shortly after each edit.
class ProjectCheck final : public QObject {
  Q_OBJECT

 public:
  ProjectCheck(const Engine& engine, const ProjectDocument& document);

  void repeat();
  bool under_way() const { return delay_.isActive() || checker_.busy(); }

  // Of the last check that ended: at most one of them is set.
  const std::optional<CheckReport>& report() const { return report_; }
  const QString& problem() const { return problem_; }

 Q_SIGNALS:
  void changed();

 private:
  void conclude(std::optional<CheckReport> report, const QString& problem);

  std::optional<CheckReport> report_;
  QString problem_;
  QTimer delay_;
  Background checker_;
};

}  // namespace halftune
