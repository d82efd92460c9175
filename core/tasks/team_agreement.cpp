#include "tasks/team_agreement.h"

#include <ATen/ATen.h>

namespace halftune {

Settings settings_for_team(const TrainRequest& request, Team& team) {
  Settings settings = request.project.settings;
  const auto stored = request.resume && team.leads()
                          ? stored_first_processes({settings.output.dir, settings.output.name})
                          : std::nullopt;
  settings.train.first_processes = team.tell(stored.value_or(team.size()));
  return settings;
}

void share_checkpoint(std::optional<Checkpoint>& checkpoint, const OutputFolder& output, Team& team) {
  const nlohmann::json step =
      team.tell(checkpoint ? nlohmann::json(checkpoint->progress.step) : nlohmann::json());
  if (team.leads() || step.is_null()) return;
  const fs::path path = output.checkpoint(step);
  if (!fs::exists(path)) {
    throw InputError(path.string(),
                     ": is not there. To resume across machines, put output.dir on a disk that ",
                     "they share, or copy that checkpoint to each.");
  }
  checkpoint = read_checkpoint(path);
}

void require_same_run(const RunRecord& record, const NamedTensors& trainables, Team& team) {
  if (team.size() == 1) return;
  const std::string shapes = fingerprint(stream_of(trainables).layout);
  const nlohmann::json heard = team.tell({{"run", record_json(record)}, {"shapes", shapes}});
  const RunRecord first = record_from(heard.at("run"));
  std::vector<std::string> differences = differing_keys(first.settings, record.settings);
  if (first.fingerprints.model != record.fingerprints.model) differences.emplace_back("the model");
  if (first.fingerprints.vae != record.fingerprints.vae) differences.emplace_back("the VAE");
  if (first.fingerprints.data != record.fingerprints.data) differences.emplace_back("the data");
  if (first.plan().device.type() != record.plan().device.type())
    differences.emplace_back("the kind of device");
  if (heard.at("shapes") != shapes) differences.emplace_back("what trains");
  if (!differences.empty()) {
    throw InputError("This process differs from the first in ", first_few(differences),
                     ". Give every machine the same project, model and data.");
  }
  // The cards' own transport opens on first use, and had better fail before the models are loaded.
  team.exchange({});
  team.sum(at::zeros({1}, record.plan().device));
}

}  // namespace halftune
