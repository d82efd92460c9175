#pragma once

#include "device/cuda_tuning.h"
#include "hub/hub_models.h"
#include "project/settings.h"
#include "run/channel.h"

namespace halftune {

// Throws InputError if the device of that name is a GPU that cannot run these settings.
void require_capable_device(const std::string& name, const PrecisionSettings& precision,
                            std::int64_t local_rank = 0);

// The same, and then sets the device up for a run or a sample. Call it before any work there.
c10::Device set_up_device(const std::string& name, const PrecisionSettings& precision,
                          std::int64_t local_rank = 0);

// Holds a GPU to what is free now, and to the limit if there is one, for as long as the result lives. Under
// WSL2 a full GPU would otherwise spill into the computer's memory, and crawl rather than throw.
std::unique_ptr<MemoryCap> cap_memory(c10::Device device, std::optional<double> limit_gib, Channel& channel);

// Fetches what the settings name by a Hugging Face id, and is not on this machine yet.
inline void download_for(const ModelSettings& model, Channel& channel) {
  download_models(
      model, [&](ProgressEvent event) { channel.report(std::move(event)); }, channel.stop_token());
}

}  // namespace halftune
