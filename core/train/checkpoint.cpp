#include "train/checkpoint.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/hash.h"
#include "formats/tensor_parsers.h"
#include "nn/storage/stand_ins.h"

namespace halftune {

TensorStream stream_of(const NamedTensors& tensors) {
  TensorStream stream{.fetch = [tensors](const std::string& name) { return whole_values(tensors.at(name)); }};
  for (const auto& [name, tensor] : tensors) {
    stream.layout[name] = {stored_dtype(tensor.scalar_type()), tensor.sizes().vec()};
  }
  return stream;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RescueEvent, step, module, moved)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepScore, previews, likeness, copies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Milestones, rescues, validation_losses, interim_steps, scores)

namespace {

constexpr std::int64_t checkpoint_format = 1;
constexpr const char* record_key = "halftune.checkpoint";
constexpr const char* checksum_key = "halftune.checksum";

std::string checksum_of(const TensorFile& file, const std::string& tensors_fingerprint) {
  return Hasher().add(file.metadata.at(record_key)).add(tensors_fingerprint).hex();
}

[[noreturn]] void refuse_checkpoint(const MappedFile& file, const std::string& damage) {
  // What the disk failed to give reads as zeros.
  if (file.lost_bytes()) throw InputError(file.path().string(), ": cannot be read: Input/output error.");
  throw DamagedCheckpoint(file.path().string(), ": is damaged: ", damage, ".");
}

TensorFile checkpoint_content(const std::shared_ptr<const MappedFile>& file) try {
  TensorFile content = parse_safetensors(file->bytes(), file->path());
  for (auto& [name, tensor] : content.tensors) tensor.file = file;
  return content;
} catch (const InputError&) {
  refuse_checkpoint(*file, "it is cut short, or its header is broken");
}

}  // namespace

void write_checkpoint(const fs::path& path, const CheckpointOf<TensorStream>& checkpoint) {
  const Progress& progress = checkpoint.progress;
  const nlohmann::json record = {{"format", checkpoint_format},
                                 {"step", progress.step},
                                 {"updates", progress.updates},
                                 {"hopeless_steps", progress.hopeless_steps},
                                 {"skipped_steps", progress.skipped_steps},
                                 {"lost_steps", progress.lost_steps},
                                 {"learned", progress.learned},
                                 {"averaged_updates", progress.averaged_updates},
                                 {"milestones", checkpoint.milestones},
                                 {"scaler",
                                  {{"enabled", progress.scaler.enabled},
                                   {"scale", progress.scaler.scale},
                                   {"growth_interval", progress.scaler.growth_interval},
                                   {"clean_steps", progress.scaler.clean_steps}}},
                                 {"run", checkpoint.run}};
  const std::map<std::string, const TensorStream*> sections = {{"trainable/", &checkpoint.trainables},
                                                               {"optimizer/", &checkpoint.optimizer},
                                                               {"ema/", &checkpoint.ema},
                                                               {"reference/", &checkpoint.reference}};
  TensorFile file;
  for (const auto& [prefix, stream] : sections) {
    for (const auto& [name, tensor] : stream->layout) file.tensors[prefix + name] = tensor;
  }
  file.metadata[record_key] = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  file.metadata[checksum_key] = checksum_of(file, "");  // holds its place
  NamedTensors current;
  const auto bytes_of_tensor = [&](const std::string& name) {
    const std::size_t start = name.find('/') + 1;
    current.clear();
    current = on_host({{name, sections.at(name.substr(0, start))->fetch(name.substr(start))}});
    return stored_view_of(current).at(name).bytes;
  };
  stream_safetensors(path, file, bytes_of_tensor, [&](const std::string& tensors_fingerprint) {
    return Metadata{{checksum_key, checksum_of(file, tensors_fingerprint)}};
  });
}

Checkpoint read_checkpoint(const fs::path& path) {
  const auto mapped = std::make_shared<const MappedFile>(path);
  const TensorFile file = checkpoint_content(mapped);
  const auto refuse = [&] { refuse_checkpoint(*mapped, "its checksum does not match"); };
  if (!file.metadata.contains(record_key) || !file.metadata.contains(checksum_key)) refuse();
  const auto record =
      nlohmann::json::parse(file.metadata.at(record_key), nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) refuse();
  if (record.value("format", nlohmann::json()) > checkpoint_format) {
    throw LaterFormatError(path.string(), ": was written by a later release of Halftune. Update Halftune.");
  }
  if (file.metadata.at(checksum_key) != checksum_of(file, fingerprint(file.tensors))) refuse();

  const nlohmann::json& scaler = record.at("scaler");
  return {.progress = {record.at("step"),
                       record.at("updates"),
                       {scaler.at("enabled"), scaler.at("scale"), scaler.at("growth_interval"),
                        scaler.at("clean_steps")},
                       record.at("hopeless_steps"),
                       record.value("skipped_steps", std::int64_t{0}),
                       record.value("lost_steps", std::int64_t{0}),
                       record.value("learned", true),
                       record.value("averaged_updates", std::int64_t{0})},
          .trainables = tensors_under(file.tensors, "trainable/"),
          .optimizer = tensors_under(file.tensors, "optimizer/"),
          .ema = tensors_under(file.tensors, "ema/"),
          .run = record.at("run"),
          .milestones = record.value("milestones", Milestones()),
          .reference = tensors_under(file.tensors, "reference/")};
}

nlohmann::json peek_at_run(const fs::path& path) {
  try {
    return nlohmann::json::parse(read_safetensors(path).metadata.at(record_key)).at("run");
  } catch (const std::exception&) {
    return {};
  }
}

TensorTable peek_at_trainables(const fs::path& path) {
  try {
    return tensors_under(read_safetensors(path).tensors, "trainable/");
  } catch (const InputError&) {
    return {};
  }
}

std::optional<Checkpoint> newest_checkpoint(const OutputFolder& output,
                                            const std::function<void(std::string)>& warn) {
  std::error_code failure;
  const fs::path folder = output.checkpoint(0).parent_path();
  if (const fs::directory_iterator listing(folder, failure);
      failure && failure != std::errc::no_such_file_or_directory && failure != std::errc::not_a_directory) {
    throw InputError(folder.string(), ": cannot be read: ", failure.message(), ". Try again once it can be.");
  }
  std::vector<std::int64_t> steps = output.checkpoint_steps();
  for (; !steps.empty(); steps.pop_back()) {
    try {
      return read_checkpoint(output.checkpoint(steps.back()));
    } catch (const LaterFormatError&) {
      throw;
    } catch (const DamagedCheckpoint&) {
      const std::string path = output.checkpoint(steps.back()).string();
      if (steps.size() == 1) {
        throw InputError(path,
                         ": is damaged, and there is no earlier checkpoint. Start a new run under another ",
                         "output.name; adapter.init_from can continue from an exported step.");
      }
      warn(path + ": is damaged, so the checkpoint before it is used.");
    } catch (const InputError& error) {
      throw InputError(error.what(),
                       " The checkpoint is left as it is: try again once it can be read, or move it ",
                       "away to use the one before.");
    }
  }
  return std::nullopt;
}

}  // namespace halftune
