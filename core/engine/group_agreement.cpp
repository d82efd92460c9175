#include "engine/group_agreement.h"

#include <ATen/ATen.h>

namespace halftune {

Settings settings_for_group(const TrainRequest& request, ProcessGroup& group) {
  Settings settings = request.project.settings;
  const auto stored = request.resume && group.leads()
                          ? stored_first_processes({settings.output.dir, settings.output.name})
                          : std::nullopt;
  settings.train.first_processes = group.tell(stored.value_or(group.size()));
  return settings;
}

void share_checkpoint(std::optional<Checkpoint>& checkpoint, const OutputFolder& output,
                      ProcessGroup& group) {
  const nlohmann::json step =
      group.tell(checkpoint ? nlohmann::json(checkpoint->progress.step) : nlohmann::json());
  if (group.leads() || step.is_null()) return;
  const fs::path path = output.checkpoint(step);
  if (!fs::exists(path)) {
    throw InputError(path.string(),
                     ": is not there. To resume across machines, put output.dir on a disk that ",
                     "they share, or copy that checkpoint to each.");
  }
  checkpoint = read_checkpoint(path);
}

void require_same_run(const RunRecord& record, const NamedTensors& trainables, ProcessGroup& group) {
  if (group.size() == 1) return;
  const std::string shapes = fingerprint(stream_of(trainables).layout);
  const nlohmann::json heard = group.tell({{"run", record_json(record)}, {"shapes", shapes}});
  const RunRecord first = record_from(heard.at("run"));
  std::vector<std::string> differences = differing_keys(first.settings, record.settings);
  if (first.fingerprints.model != record.fingerprints.model) differences.emplace_back("the model");
  if (first.fingerprints.vae != record.fingerprints.vae) differences.emplace_back("the VAE");
  if (first.fingerprints.training_adapter != record.fingerprints.training_adapter)
    differences.emplace_back("the training adapter");
  if (first.fingerprints.data != record.fingerprints.data) differences.emplace_back("the data");
  if (first.plan().device.type() != record.plan().device.type())
    differences.emplace_back("the kind of device");
  if (heard.at("shapes") != shapes) differences.emplace_back("what trains");
  if (!differences.empty()) {
    throw InputError("This process differs from the first in ", first_few(differences),
                     ". Give every machine the same project, model and data.");
  }
  // The GPUs' own transport opens on first use, and had better fail before the models are loaded.
  group.exchange({});
  group.sum(at::zeros({1}, record.plan().device));
}

}  // namespace halftune
