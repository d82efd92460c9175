#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/hub_id.h"
#include "formats/model_layout.h"

namespace halftune {

enum class ModelRole { model, text_encoder, vae, lora, vision };

struct WantedModel {
  fs::path name;
  HubId id;
  ModelRole role = ModelRole::model;
  std::set<ComponentKind> replaced;  // of a whole model: the parts that come from elsewhere
};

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
NeededFiles needed_files(const WantedModel& model, const RepositoryFiles& files);

}  // namespace halftune
