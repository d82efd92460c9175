#pragma once

#include <QString>
#include <QVariant>
#include <span>

#include "history/history.h"

namespace halftune {

struct ListedRun : StoredRun {
  RunOutline outline;
};

struct RunColumn {
  const char* title;
  int width;
  const char* tip;
  // A number or a text to sort by. Invalid where the run has none.
  QVariant (*value)(const ListedRun&);
  // Null: the value itself.
  QString (*text)(const ListedRun&) = nullptr;
};

std::span<const RunColumn> run_columns();
int run_column(std::string_view title);

// "robot (#3)": two runs may share a name.
QString run_title(const StoredRun& run);

}  // namespace halftune
