#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "project/settings.h"
#include "run/events.h"

// Models that settings name by Hugging Face id. Only the calls that report use the network. The id of a
// file that holds only a transformer brings its text encoder and VAE, unless the settings name those.
namespace halftune {

// The ids that the cache does not hold in full. Throws InputError if there is one and the hub is off limits.
std::vector<fs::path> pending_downloads(const ModelSettings& settings);

// Fetches those. Throws InputError, RunError or Interrupted.
void download_models(const ModelSettings& settings, const std::function<void(ProgressEvent)>& report,
                     const std::stop_token& stop = {});

// With each id replaced by its place in the cache. Throws InputError if it is not there.
ModelSettings with_local_paths(ModelSettings settings);
// The same for model.path alone.
fs::path local_model_path(const ModelSettings& settings);

// The folder of a captioner, or of another model that reads images. A name that is no id is that folder.
// Unset if it has yet to be downloaded.
std::optional<fs::path> cached_vision_model(const fs::path& name);
// Downloads it if need be. Throws InputError, RunError or Interrupted.
fs::path fetch_vision_model(const fs::path& name, const std::function<void(ProgressEvent)>& report,
                            const std::stop_token& stop = {});

}  // namespace halftune
