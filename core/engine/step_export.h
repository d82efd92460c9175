#pragma once

#include "base/files.h"
#include "project/settings.h"
#include "run/engine.h"

namespace halftune {

// Writes the result of one saved step, and returns its path.
fs::path export_step(const ExportRequest& request);

// An export that a run has left, which is all there is of a step once its checkpoint is gone.

struct StoredExport {
  fs::path path;
  TaskKind task = TaskKind::lora;
  ExportFormat format = ExportFormat::kohya;
  Precision dtype = Precision::fp16;
};

// Throws InputError if it is damaged, or is not as Halftune writes them.
StoredExport open_export(const fs::path& path);

// And reads the copy back. Throws InputError or RunError.
void copy_export(const StoredExport& stored, const fs::path& out);

// Takes out what the export would not hold if it were made now: local paths, and captions that are not asked
// for.
void remove_private_data(const StoredExport& stored, const fs::path& path, const OutputSettings& output);

}  // namespace halftune
