#pragma once

#include <QWidget>

#include "ui/common/thumbnails.h"
#include "ui/state/studio.h"

namespace halftune {

// One preview for each prompt, as large as they fit, over its prompt and its score.
class PreviewWall final : public QWidget {
 public:
  explicit PreviewWall(Studio& studio);
  void show_previews(const std::vector<PreviewEvent>& previews);

 private:
  class Tile;

  void resizeEvent(QResizeEvent* /*event*/) override { arrange(); }
  void arrange();

  Studio& studio_;
  Thumbnails thumbnails_{768};
  std::vector<Tile*> tiles_;
};

}  // namespace halftune
