#pragma once

#include "tasks/diffusion/diffusion_job.h"
#include "tasks/diffusion/lora_export.h"

namespace halftune {

// Names and metadata as kohya writes them, which A1111, ComfyUI and model sites read. It holds no path, and
// an export leaves out its captions and folders unless they are asked for.
ExportRecipe export_recipe(const DiffusionJob& job, const RunPlan& plan, const Adapter& adapter);

}  // namespace halftune
