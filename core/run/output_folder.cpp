#include "run/output_folder.h"

#include <algorithm>
#include <iomanip>

#include "base/files.h"
#include "base/model_files.h"
#include "base/strings.h"

namespace halftune {
namespace {

std::string sortable(std::int64_t step) { return concat(std::setfill('0'), std::setw(6), step); }

// One for each ending that an export can have.
constexpr std::array export_forms = {ExportFormat::kohya, ExportFormat::peft, ExportFormat::gguf};

bool is_export_in(ExportFormat form, const fs::path& path) {
  return is_export(path) && fs::is_directory(path) == (form == ExportFormat::peft);
}

std::vector<std::int64_t> checkpoint_steps_of(const fs::path& folder, const std::string& run) {
  return OutputFolder{folder, run}.checkpoint_steps();
}

// Release 0.1.0 put only the step into a PEFT adapter. Empty if the run cannot be told.
std::string run_of_nameless(const fs::path& folder, const std::string& stem, std::int64_t step) {
  const std::string ending = concat("-", step);
  if (!stem.ends_with(ending)) return stem;
  // A result has the export of its last step beside it.
  if (const auto twin = read_export_label(folder / (stem + ending)); twin && twin->run.empty()) return stem;
  const std::string shorter = stem.substr(0, stem.size() - ending.size());
  const std::vector<std::int64_t> steps = checkpoint_steps_of(folder, shorter);
  return (steps.empty() ? checkpoint_steps_of(folder, stem).empty() : steps.back() >= step) ? shorter : "";
}

enum class Maker { this_run, another_run, stranger };

// Of an export in the folder, whose name without its extension is `stem`.
Maker maker_of(const fs::path& path, const std::string& stem, const OutputFolder& output) {
  const std::optional<ExportLabel> label = read_export_label(path);
  if (!label) {
    const bool claimed = stem != output.name && !checkpoint_steps_of(output.folder, stem).empty();
    return claimed ? Maker::another_run : Maker::this_run;
  }
  const std::string run =
      label->run.empty() && label->step > 0 ? run_of_nameless(output.folder, stem, label->step) : label->run;
  if (run == output.name) return Maker::this_run;
  const bool in_place = stem == run || stem.starts_with(run + "-") || stem.starts_with(run + ".");
  return in_place ? Maker::another_run : Maker::stranger;
}

// Whether a run of that name is under way, and has yet to write its result.
bool awaits_result(const fs::path& folder, const std::string& run) {
  return !checkpoint_steps_of(folder, run).empty() &&
         std::ranges::none_of(export_forms, [&](ExportFormat form) {
           return is_export(OutputFolder{folder, run, form}.usual_final_export());
         });
}

// Where the run has that export already, or else the first place that is free: USUAL, OTHER, OTHER_2, ...
fs::path export_place(const OutputFolder& output, const std::string& usual, const std::string& other) {
  const auto path_of = [&](const std::string& stem) {
    return output.folder / (stem + export_extension(output.format, output.task));
  };
  std::error_code absent;
  std::string stem = other;
  for (int number = 2; fs::exists(path_of(stem), absent); stem = concat(other, "_", number++)) {
    if (maker_of(path_of(stem), stem, output) == Maker::this_run) return path_of(stem);
  }
  const bool has_usual = fs::exists(path_of(usual), absent)
                             ? maker_of(path_of(usual), usual, output) == Maker::this_run
                             : usual == output.name || !awaits_result(output.folder, usual);
  return path_of(has_usual ? usual : stem);
}

// Whether it is one of the run's exports in any format, or something of no other run's in its result's place.
bool is_result_of(const OutputFolder& output, const fs::path& path) {
  if (!path.filename().string().starts_with(output.name)) return false;
  return std::ranges::any_of(export_forms, [&](ExportFormat form) {
    const std::string extension = export_extension(form, TaskKind::lora);
    const std::string file = path.filename().string();
    if (!file.ends_with(extension) || !is_export_in(form, path)) return false;
    const std::string stem = file.substr(0, file.size() - extension.size());
    if (stem == output.name) return maker_of(path, stem, output) != Maker::another_run;
    const std::string rest = stem.substr(std::min(output.name.size(), stem.size()));
    const bool numbered = rest.size() > 1 && rest.front() == '-' &&
                          rest.find_first_not_of("0123456789", 1) == std::string::npos;
    return (numbered || rest.starts_with(".step") || rest.starts_with(".result")) &&
           maker_of(path, stem, output) == Maker::this_run;
  });
}

}  // namespace

std::string export_extension(ExportFormat format, TaskKind task) {
  if (exports_folder(format, task)) return "";
  return format == ExportFormat::gguf ? ".gguf" : ".safetensors";
}

bool is_export(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_directory(path, absent)) return fs::exists(path, absent);
  return std::ranges::any_of(spelled(peft_config_name, "config.json", "model_index.json"),
                             [&](std::string_view file) { return fs::exists(path / file, absent); });
}

bool is_whole_export(const fs::path& path) { return is_export(path) && export_weights(path); }

fs::path OutputFolder::final_export() const { return export_place(*this, name, name + ".result"); }

fs::path OutputFolder::step_export(std::int64_t step) const {
  return export_place(*this, concat(name, variant, "-", step), concat(name, variant, ".step", step));
}

fs::path OutputFolder::usual_final_export() const { return folder / (name + export_extension(format, task)); }

fs::path OutputFolder::checkpoint(std::int64_t step) const {
  return folder / "checkpoints" / concat(name, "-", sortable(step), ".checkpoint");
}

fs::path OutputFolder::preview(std::int64_t step, std::size_t prompt) const {
  return folder / "previews" /
         concat(name, "-", sortable(step), "-", prompt + 1,
                medium_of(format) == Medium::text ? ".txt" : ".png");
}

std::vector<std::int64_t> OutputFolder::checkpoint_steps() const {
  std::vector<std::int64_t> steps;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / "checkpoints", absent)) {
    const std::string file = entry.path().filename().string();
    if (!file.starts_with(name)) continue;
    const std::int64_t step = leading_number(file.substr(file.rfind('-') + 1));
    if (entry.path() == checkpoint(step)) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

std::optional<fs::path> OutputFolder::existing_export(std::int64_t step) const {
  for (const ExportFormat form : export_forms) {
    fs::path path = OutputFolder{folder, name, form}.step_export(step);
    if (is_export_in(form, path)) return path;
    // Some tool may have stripped its metadata.
    path = OutputFolder{folder, concat(name, "-", step), form}.usual_final_export();
    if (const auto label = read_export_label(path); label && label->is_blank()) return path;
  }
  return std::nullopt;
}

bool OutputFolder::holds_results() const {
  std::error_code absent;
  return !checkpoint_steps().empty() ||
         std::ranges::any_of(fs::directory_iterator(folder, absent), [&](const fs::directory_entry& entry) {
           return is_result_of(*this, entry.path());
         });
}

std::string OutputFolder::results_message() const {
  return concat(folder.string(), ": already holds results named \"", name, "\". ",
                checkpoint_steps().empty() ? "Choose" : "Add --resume to continue that run, or choose",
                " another output.name or output.dir.");
}

std::string OutputFolder::unused_name(const std::set<std::string>& taken) const {
  // A bare number would look like one of the earlier run's steps.
  const std::size_t mark = name.rfind("-v");
  const auto version = parse_number<std::uint16_t>(mark == std::string::npos ? "" : name.substr(mark + 2));
  OutputFolder candidate = *this;
  for (int number = version.value_or(1) + 1; taken.contains(candidate.name) || candidate.holds_results();
       ++number) {
    candidate.name = concat(version ? name.substr(0, mark) : name, "-v", number);
  }
  return candidate.name;
}

void OutputFolder::remove_partial_files() const {
  for (const fs::path& part : {folder, folder / "checkpoints", folder / "previews"}) {
    halftune::remove_partial_files(part);
  }
}

bool is_preview(const fs::path& image, const fs::path& output_folder) {
  const fs::path run = image.parent_path().parent_path();
  std::error_code absent;
  return image.parent_path().filename() == "previews" &&
         (fs::equivalent(run, output_folder, absent) || fs::is_directory(run / "checkpoints", absent));
}

bool is_foreign_image(const fs::path& image, const fs::path& folder, const Settings& settings) {
  return is_preview(image, settings.output.dir) ||
         std::ranges::any_of(settings.datasets, [&](const DatasetSettings& other) {
           return other.prior && lies_inside(other.path, folder) && lies_inside(image, other.path);
         });
}

}  // namespace halftune
