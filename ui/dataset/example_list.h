#pragma once

#include <QTableView>

#include "ui/dataset/example_model.h"

namespace halftune {

// A few lines of each example, from around its first trained token. It is a table of one column, since Qt's
// lists visit every row to lay themselves out.
class ExampleList final : public QTableView {
 public:
  explicit ExampleList(ExampleModel& examples);

  // Otherwise the current example stays so when the rows change, if it is still among them.
  void start_at_the_top() { chosen_.reset(); }

 private:
  std::optional<std::size_t> chosen_;
};

}  // namespace halftune
