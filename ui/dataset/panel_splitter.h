#pragma once

#include <QSplitter>

#include "ui/state/preferences.h"

namespace halftune {

// Two panels, whose divider moves by pointer or by the arrow keys, and is remembered under `key`.
class PanelSplitter final : public QSplitter {
 public:
  PanelSplitter(Preferences& preferences, const char* key, Qt::Orientation direction, QWidget* first,
                QWidget* second, const QList<int>& usual_sizes);

 private:
  QSplitterHandle* createHandle() override;
};

}  // namespace halftune
