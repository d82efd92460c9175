#include "ui/dataset/image_losses.h"

#include <cmath>
#include <utility>

#include "ui/common/text.h"

namespace halftune {

bool ImageLosses::follow(const Studio& studio) {
  const SourceLossesEvent none;
  const SourceLossesEvent& newest = studio.shows_own_run() ? studio.run.log().source_losses : none;
  if (std::exchange(step_, newest.step) == newest.step) return false;
  by_path_.clear();
  for (const SourceLoss& source : newest.sources) {
    if (std::isfinite(source.relative)) by_path_.insert(to_qt(source.path), source);
  }
  return true;
}

std::optional<SourceLoss> ImageLosses::find(const fs::path& image) const {
  const auto found = by_path_.constFind(to_qt(image));
  return found == by_path_.constEnd() ? std::nullopt : std::optional(*found);
}

QString relative_loss_text(const SourceLoss& loss) { return QString::number(loss.relative, 'f', 1) + "×"; }

QString loss_explanation(const SourceLoss& loss) {
  return "Loss " + readable_number(loss.loss) + ", " + relative_loss_text(loss) +
         " that of a typical image." +
         (loss.stands_out ? " It is hard to learn: noisy, unusual or miscaptioned, but not necessarily bad."
                          : "");
}

}  // namespace halftune
