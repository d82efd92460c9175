#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "base/files.h"
#include "project/settings.h"

namespace halftune {

// What an export's own metadata says of where it came from.
struct ExportLabel {
  std::string run;        // its output.name; empty: not stated
  std::int64_t step = 0;  // 0: not stated

  bool is_blank() const { return run.empty() && step == 0; }
};

// Of a file or a folder. Unset if it has no weights that can be read.
std::optional<ExportLabel> read_export_label(const fs::path& path);

// The file that holds an export's weights: itself, or one in its folder. Unset if there is none.
std::optional<fs::path> export_weights(const fs::path& path);

// Where a run's files go. Runs of different names can lie in one folder.
struct OutputFolder {
  fs::path folder;
  std::string name;
  // These two decide how exports and previews end.
  ExportFormat format = ExportFormat::kohya;
  TaskKind task = TaskKind::lora;
  std::string variant;  // follows the name in a step's export of another kind than the run's own, as "-fp32"

  // NAME and NAME-STEP. Since "dog-8" may be a run as well as a step of "dog", these two look at what is
  // there, and give NAME.result or NAME.stepSTEP where the usual name is not this run's to write.
  fs::path final_export() const;
  fs::path step_export(std::int64_t step) const;
  fs::path usual_final_export() const;
  fs::path checkpoint(std::int64_t step) const;
  fs::path preview(std::int64_t step, std::size_t prompt) const;

  // Ascending.
  std::vector<std::int64_t> checkpoint_steps() const;
  // These two look for any format.
  std::optional<fs::path> existing_export(std::int64_t step) const;
  bool holds_results() const;
  // Why a new run cannot start here, and what to do.
  std::string results_message() const;
  void remove_partial_files() const;

  // This name, or else NAME-v2, NAME-v3, ...: the first that has no results and is not among `taken`.
  std::string unused_name(const std::set<std::string>& taken = {}) const;
};

inline OutputFolder output_folder(const Settings& settings, Medium medium) {
  const OutputSettings& output = settings.output;
  return {output.dir, output.name, output.format_for(medium, settings.task), settings.task};
}

// Empty for a folder.
std::string export_extension(ExportFormat format, TaskKind task);

// Whether it is a file, or a folder that holds an adapter or a model.
bool is_export(const fs::path& path);

// The same, and a folder still has its weights, which people take out for other programs.
bool is_whole_export(const fs::path& path);

// An output folder may lie inside a dataset, and a run must not train on its own images or an earlier
// run's.
bool is_preview(const fs::path& image, const fs::path& output_folder);

// Whether an image below a dataset's folder is none of its own: a run's preview, or one of a folder of
// regularization images that lies inside the subject's.
bool is_foreign_image(const fs::path& image, const fs::path& folder, const Settings& settings);

}  // namespace halftune
