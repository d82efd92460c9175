#pragma once

#include "hub/hub_models.h"
#include "run/channel.h"

namespace halftune {

// Fetches what the settings name by a Hugging Face id, and is not on this machine yet.
inline void download_for(const ModelSettings& model, Channel& channel) {
  download_models(
      model, [&](ProgressEvent event) { channel.report(std::move(event)); }, channel.stop_token());
}

}  // namespace halftune
