#pragma once

#include "ui/state/studio.h"

namespace halftune {

// Which of the library's images are blurred or look alike, found in the background. Images are known by their
// places in the library.
class ImageReview final : public QObject {
 public:
  struct Finding {
    bool blurred = false;
    std::size_t best = 0;  // of those that look like it, and itself
  };

  ImageReview(Studio& studio, std::function<void()> found);

  // It also rests while a run trains. What has been worked out is not lost.
  void set_wanted(bool wanted);
  bool under_way() const { return reviewer_.busy(); }

  bool is_blurred(std::size_t image) const { return image < findings_.size() && findings_[image].blurred; }
  std::size_t best_of(std::size_t image) const {
    return image < findings_.size() ? findings_[image].best : image;
  }

 private:
  // What all images have been compared by.
  enum class Compared { nothing, pixels, likeness };

  void go_on();

  Studio& studio_;
  std::function<void()> found_;
  bool wanted_ = false;
  Compared compared_ = Compared::nothing;
  std::vector<Finding> findings_;
  QTimer pause_;
  Background reviewer_;
};

}  // namespace halftune
