#pragma once

#include "results/grid_axes.h"
#include "run/events.h"

namespace halftune {

enum class TryKind { image, grid, chat };
constexpr auto spellings(TryKind) { return spelled("image", "grid", "chat"); }

// What was asked of a run's saved steps, and what came of it.
struct KeptTry {
  TryKind kind = TryKind::image;
  fs::path record;           // which also tells it from the others
  std::int64_t made_at = 0;  // Unix time, in milliseconds
  std::string prompt;        // of a chat, its first message
  std::string system;
  PreviewSettings preview;
  GridAxes axes;
  std::vector<fs::path> images;  // in the axes' order. Empty for one that was never generated.
  fs::path sheet;                // of a grid that is whole
  std::vector<PreviewEvent> turns;

  // Its own, whether or not they exist.
  std::vector<fs::path> files() const;
};

// A run's tries and its starred step. They are small JSON files among its previews, so they move with its
// folder, and need no history. Writing throws RunError.
class KeptTries {
 public:
  // `run_id` tells them from those of an earlier run of that name, and may be empty.
  KeptTries(const OutputSettings& output, std::string run_id);

  // Newest first, without any whose record cannot be read.
  std::vector<KeptTry> all() const;

  // One with a record of its own, which is not written yet.
  KeptTry begin(TryKind kind, const GridAxes& axes) const;
  // Where its images and its sheet go.
  static std::vector<fs::path> image_files(const KeptTry& tried);
  static fs::path sheet_file(const KeptTry& tried);

  void keep(const KeptTry& tried) const;
  static void remove(const KeptTry& tried);

  // 0: none.
  std::int64_t pick() const;
  void set_pick(std::int64_t step) const;
  fs::path pick_file() const { return folder_ / (name_ + "-pick.json"); }

  bool operator==(const KeptTries&) const = default;

 private:
  fs::path folder_;
  std::string name_;
  std::string run_id_;
};

// A file that is gone already is no fault. Throws RunError.
void delete_file(const fs::path& file);

}  // namespace halftune
