#pragma once

#include "tasks/diffusion/lora_export.h"
#include "tasks/diffusion/lora_job.h"

namespace halftune {

// Names and metadata as kohya writes them, which A1111, ComfyUI and model sites read. It holds no path.
ExportRecipe export_recipe(const LoraJob& job, const RunPlan& plan, const Adapter& adapter);

}  // namespace halftune
