#include "train/checkpoint.h"

#include "base/error.h"
#include "base/hash.h"

namespace halftune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RescueEvent, step, module, moved)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Milestones, rescues, validation_losses, interim_steps)

namespace {

constexpr std::int64_t checkpoint_format = 1;
constexpr const char* record_key = "halftune.checkpoint";
constexpr const char* checksum_key = "halftune.checksum";

std::string checksum_of(const TensorFile& file) {
  return Hasher().add(file.metadata.at(record_key)).add(fingerprint(file.tensors)).hex();
}

}  // namespace

void write_checkpoint(const fs::path& path, const Checkpoint& checkpoint) {
  const Progress& progress = checkpoint.progress;
  const nlohmann::json record = {{"format", checkpoint_format},
                                 {"step", progress.step},
                                 {"updates", progress.updates},
                                 {"hopeless_steps", progress.hopeless_steps},
                                 {"skipped_steps", progress.skipped_steps},
                                 {"milestones", checkpoint.milestones},
                                 {"scaler",
                                  {{"enabled", progress.scaler.enabled},
                                   {"scale", progress.scaler.scale},
                                   {"growth_interval", progress.scaler.growth_interval},
                                   {"clean_steps", progress.scaler.clean_steps}}},
                                 {"run", checkpoint.run}};
  TensorFile file;
  for (const auto& [name, tensor] : checkpoint.trainables) file.tensors["trainable/" + name] = tensor;
  for (const auto& [name, tensor] : checkpoint.optimizer) file.tensors["optimizer/" + name] = tensor;
  file.metadata[record_key] = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  file.metadata[checksum_key] = checksum_of(file);
  write_safetensors(path, file);
}

Checkpoint read_checkpoint(const fs::path& path) {
  const TensorFile file = read_safetensors(path);
  const auto damaged = [&] {
    return InputError(path.string(), ": is damaged: its checksum does not match.");
  };
  if (!file.metadata.contains(record_key) || !file.metadata.contains(checksum_key)) throw damaged();
  const auto record =
      nlohmann::json::parse(file.metadata.at(record_key), nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) throw damaged();
  if (record.value("format", nlohmann::json()) > checkpoint_format) {
    throw LaterFormatError(path.string(), ": was written by a later release of Halftune. Update Halftune.");
  }
  if (file.metadata.at(checksum_key) != checksum_of(file)) throw damaged();

  const nlohmann::json& scaler = record.at("scaler");
  return {.progress = {record.at("step"),
                       record.at("updates"),
                       {scaler.at("enabled"), scaler.at("scale"), scaler.at("growth_interval"),
                        scaler.at("clean_steps")},
                       record.at("hopeless_steps"),
                       record.value("skipped_steps", std::int64_t{0})},
          .trainables = tensors_under(file.tensors, "trainable/"),
          .optimizer = tensors_under(file.tensors, "optimizer/"),
          .run = record.at("run"),
          .milestones = record.value("milestones", Milestones())};
}

}  // namespace halftune
