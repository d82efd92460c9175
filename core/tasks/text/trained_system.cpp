#include "tasks/text/trained_system.h"

#include "train/checkpoint.h"

namespace halftune {

std::optional<std::string> find_trained_system(const fs::path& exported, const std::string& hash) {
  const auto place = nlohmann::json::json_pointer("/task/metadata") / system_key;
  const fs::path checkpoints =
      OutputFolder{without_last_slash(exported).parent_path()}.checkpoint(0).parent_path();
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(checkpoints, absent)) {
    const nlohmann::json run = peek_at_run(entry.path());
    if (!run.contains(place) || !run.at(place).is_string()) continue;
    if (auto system = run.at(place).get<std::string>(); system_hash(system) == hash) return system;
  }
  return std::nullopt;
}

}  // namespace halftune
