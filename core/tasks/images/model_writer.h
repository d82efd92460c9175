#pragma once

#include "export/planned_tensors.h"
#include "formats/diffusion_model.h"

// Writes a whole model in either layout, whichever it came in.
namespace halftune {

// The tensors that the model runs with, by full path. With no dtype, each keeps its own. The VAE, which never
// trains and is the most delicate, is never narrowed.
PlannedTensors plan_model(const DiffusionModel& model, std::optional<Precision> dtype);

struct ModelWriting {
  ExportFormat format = ExportFormat::single_file;  // or diffusers
  Metadata metadata;
  std::string remedy = overflow_remedy;
};

// The tensors are plan_model's, with any values changed. Throws RunError, or InputError if the folder or the
// layout cannot take the model.
void write_model(const fs::path& path, const DiffusionModel& model, const PlannedTensors& tensors,
                 const ModelWriting& writing);

// At most.
std::int64_t written_bytes(const DiffusionModel& model, const PlannedTensors& tensors, ExportFormat format);

// Throws InputError if a diffusers folder could not be written there.
void require_free_for_pipeline(const fs::path& path, const DiffusionModel& model);

}  // namespace halftune
