#pragma once

#include <QTreeWidget>

#include "results/kept_tries.h"
#include "ui/common/preview_tile.h"

namespace halftune {

class TryList final : public QTreeWidget {
 public:
  TryList();

  // Keeps the selection, or else selects the nearest. No signal tells of that.
  void show_tries(const std::vector<KeptTry>& tries, bool with_strengths);
  void go_to(const fs::path& record);
  void forget_thumbnails() { first_cell_->forget(); }

  // Null while it is empty.
  const KeptTry* current() const;

 private:
  std::vector<KeptTry> tries_;
  ThumbnailCell* first_cell_ = new ThumbnailCell(this);
};

}  // namespace halftune
