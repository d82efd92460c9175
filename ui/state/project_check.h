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
  // Reading a large text again takes long, so the files' sizes and dates decide.
  void repeat_if_texts_changed();
  bool under_way() const { return delay_.isActive() || checker_.busy(); }

  // Of the last check that ended: at most one of them is set.
  const std::shared_ptr<const CheckReport>& report() const { return report_; }
  const QString& problem() const { return problem_; }

 Q_SIGNALS:
  void changed();

 private:
  void start(const Engine& engine);
  void conclude(std::shared_ptr<const CheckReport> report, const QString& problem);

  const ProjectDocument& document_;
  std::shared_ptr<const CheckReport> report_;
  std::size_t texts_stamp_ = 0;  // from before that report was made
  QString problem_;
  QTimer delay_;
  Background checker_;
  Background stamper_;
};

}  // namespace halftune
