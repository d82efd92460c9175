#include "results/run_files.h"

#include <algorithm>

#include "base/bounded_json.h"
#include "formats/safetensors.h"
#include "results/kept_tries.h"

namespace halftune {
namespace {

// All that an export's folder is written with, at any depth.
constexpr auto export_file_names =
    spelled("adapter_config.json", "adapter_model.safetensors", "added_tokens.json", "chat_template.jinja",
            "config.json", "diffusion_pytorch_model.safetensors", "merges.txt", "model.safetensors",
            "model_index.json", "scheduler_config.json", "special_tokens_map.json", "tokenizer.json",
            "tokenizer.model", "tokenizer_config.json", "vocab.json");

// Empty if it has none, as those of release 0.1.0, or cannot be read.
std::string run_id_in(const fs::path& checkpoint) try {
  const Metadata metadata = read_safetensors(checkpoint).metadata;
  return parse_bounded_json(metadata.at("halftune.checkpoint")).at("run").value("id", "");
} catch (const std::exception&) {
  return "";
}

// The history may never have heard of the run that wrote them.
bool holds_another_run(const OutputFolder& output, const std::string& run_id) {
  return !run_id.empty() && std::ranges::any_of(output.checkpoint_steps(), [&](std::int64_t step) {
    const std::string stated = run_id_in(output.checkpoint(step));
    return !stated.empty() && stated != run_id;
  });
}

// Only if its own label says that it is that run's, and of that step.
void add_export(FileSet& set, const fs::path& path, const std::string& run, std::int64_t step) {
  const std::optional<ExportLabel> label = read_export_label(path);
  if (!label || label->step != step || (label->run != run && !label->run.empty()) || fs::is_symlink(path))
    return;
  if (!fs::is_directory(path)) return set.add(path);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
    if (std::ranges::count(export_file_names, entry.path().filename().string()) > 0) set.add(entry.path());
  }
}

void add_previews(FileSet& set, const OutputFolder& output) {
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(output.preview(0, 0).parent_path(), absent)) {
    const std::vector<std::string> parts = split(entry.path().filename().string(), '-');
    if (parts.size() < 3) continue;
    const std::int64_t step = leading_number(parts[parts.size() - 2]);
    if (entry.path() == output.preview(step, leading_number<std::size_t>(parts.back(), 1) - 1))
      set.add(entry.path());
  }
}

void add_tensorboard_log(FileSet& set, const OutputFolder& output) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(output.folder / "tensorboard" / output.name, absent)) {
    if (entry.path().filename().string().starts_with("events.out.tfevents.")) set.add(entry.path());
  }
}

}  // namespace

void FileSet::add(const fs::path& file) {
  std::error_code absent;
  if (!fs::is_regular_file(fs::symlink_status(file, absent))) return;
  files.push_back(file);
  bytes += static_cast<std::int64_t>(fs::file_size(file));
}

void FileSet::add(const FileSet& more) {
  files.insert(files.end(), more.files.begin(), more.files.end());
  bytes += more.bytes;
}

FileSet RunFiles::all() const {
  FileSet whole = extras;
  whole.add(result);
  // Last, since they say whose the other files are.
  for (const auto& [step, set] : steps) whole.add(set);
  return whole;
}

RunFiles run_files(const History& history, const StoredRun& run) try {
  const OutputFolder output = output_folder(run.project.settings, run.medium);
  const std::string run_id = history.start(run.id).run_id;
  if (!history.trained_last_under_its_name(run.id) || holds_another_run(output, run_id)) return {};

  RunFiles found;
  for (const std::int64_t step : saved_steps(output)) {
    if (step <= run.steps) add_export(found.steps[step], output.step_export(step), output.name, step);
  }
  for (const std::int64_t step : output.checkpoint_steps()) found.steps[step].add(output.checkpoint(step));
  std::erase_if(found.steps, [](const auto& entry) { return entry.second.files.empty(); });
  // A run that is being extended has the result of its earlier end.
  if (const auto label = read_export_label(output.final_export()); label && label->step > 0)
    add_export(found.result, output.final_export(), output.name, label->step);

  add_previews(found.extras, output);
  add_tensorboard_log(found.extras, output);
  const KeptTries tries(run.project.settings.output, run_id);
  for (const KeptTry& tried : tries.all()) {
    for (const fs::path& file : tried.files()) found.extras.add(file);
  }
  found.pick = tries.pick();
  if (found.pick != 0) found.extras.add(tries.pick_file());
  return found;
} catch (const fs::filesystem_error& error) {
  throw RunError(error.path1().string(), ": cannot be read: ", error.code().message(), ".");
}

}  // namespace halftune
