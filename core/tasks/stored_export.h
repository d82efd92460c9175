#pragma once

#include "base/choices.h"
#include "base/files.h"

// An export that a run has left, which is all there is of a step once its checkpoint is gone.
namespace halftune {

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

}  // namespace halftune
