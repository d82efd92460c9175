#pragma once

#include "results/kept_tries.h"
#include "ui/state/studio.h"

namespace halftune {

// The kept tries and the starred step of the run in view. A failure to write becomes a notice.
class TryShelf {
 public:
  TryShelf(Studio& studio, std::function<void()> changed);

  // Reads them if the run is another than before, or `again`.
  void follow_run(bool again = false);

  const KeptTries& store() const { return store_; }
  // Newest first.
  const std::vector<KeptTry>& tries() const { return tries_; }
  std::int64_t pick() const { return pick_; }

  // One that is on the disk already, new or grown.
  void take(const KeptTry& tried);
  // With more than one turn, it takes the place of the chat that was kept last.
  void keep_chat(const KeptTry& chat);
  void remove(const KeptTry& tried);
  void set_pick(std::int64_t step);

 private:
  template <typename Work, typename Done>
  void in_order(const Work& work, const Done& done);

  Studio& studio_;
  std::function<void()> changed_;
  KeptTries store_{{}, {}};
  std::vector<KeptTry> tries_;
  std::int64_t pick_ = 0;
  std::shared_ptr<KeptTry> open_chat_ =
      std::make_shared<KeptTry>();  // the writer's thread alone looks inside
};

}  // namespace halftune
