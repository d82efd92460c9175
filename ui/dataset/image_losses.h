#pragma once

#include <QHash>
#include <QString>
#include <cstdint>
#include <optional>

#include "ui/state/studio.h"

namespace halftune {

// The newest loss of each image, while the run in view is the open project's.
class ImageLosses {
 public:
  // Whether anything has changed. Call `forget` first for another run.
  bool follow(const Studio& studio);
  void forget() { step_ = -1; }

  bool empty() const { return by_path_.isEmpty(); }
  std::optional<SourceLoss> find(const fs::path& image) const;

 private:
  std::int64_t step_ = 0;
  // Events spell a name that is not UTF-8 as Qt does.
  QHash<QString, SourceLoss> by_path_;
};

// "1.8×"
QString relative_loss_text(const SourceLoss& loss);
// The figure, and what it means if it stands out.
QString loss_explanation(const SourceLoss& loss);

}  // namespace halftune
