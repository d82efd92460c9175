#pragma once

#include "export/lora_export.h"
#include "tasks/images/image_job.h"

namespace halftune {

// Names and metadata as kohya writes them, which A1111, ComfyUI and model sites read. It holds no path, and
// an export leaves out its captions and folders unless they are asked for.
ExportRecipe export_recipe(const ImageJob& job, const RunPlan& plan, const Adapter& adapter);

}  // namespace halftune
