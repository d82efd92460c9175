#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hub_id.h"

namespace halftune {

enum class ModelRole { model, model_without_vae, vae, lora };

// A repository's files, in the cache or on the hub.
struct RepositoryFiles {
  std::function<bool(const std::string&)> has;
  std::function<bool(const std::string&)> is_cached;
  std::function<fs::path(const std::string&)> fetch;  // a small one that it has, to be read
};

struct NeededFiles {
  std::vector<std::string> names;
  std::string missing;  // the first that the repository lacks; empty if it has all
};

// What opening the model reads, with one variant of each component's weights. For a model that it will
// refuse, only the configuration that tells it so.
NeededFiles needed_files(const HubId& id, ModelRole role, const RepositoryFiles& files);

}  // namespace halftune
