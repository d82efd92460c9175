#include "run/new_project.h"

#include <algorithm>
#include <regex>

#include "base/utf8.h"
#include "project/consistency.h"
#include "project/paths.h"
#include "project/project.h"
#include "project/validation.h"

namespace halftune {
namespace {

fs::path whole_path(const fs::path& path) { return path.empty() ? path : normal_path(path); }

// The result is likely to be copied to Windows, which forbids these characters.
std::string result_name(const fs::path& folder, TaskKind task) {
  const std::string noun =
      trains_adapter(task) ? OutputSettings().name : ascii_lower(std::string(result_noun(task)));
  std::string name = folder.filename().string();
  std::ranges::replace_if(
      name, [](char letter) { return std::string_view("<>:\"\\|?*").find(letter) != std::string::npos; },
      '_');
  // Its export is a folder, which would otherwise look like the project's own.
  if (task == TaskKind::controlnet && ascii_lower(name).find("control") == std::string::npos)
    name += "-" + noun;
  const bool usable =
      !name.starts_with('.') && is_utf8(name) && find_setting("output.name")->rule->accepts(name);
  return usable ? name : noun;
}

std::vector<DatasetSettings> datasets_for(const NewProject& request, const fs::path& folder) {
  if (!request.controls.empty() && request.task != TaskKind::controlnet)
    throw InputError("--controls: control images are for a ControlNet. Add --task controlnet.");
  const DatasetSettings subject{.path = whole_path(request.data),
                                .encoding = request.encoding,
                                .trigger = std::string(trim(request.trigger)),
                                .controls = whole_path(request.controls),
                                .references = whole_path(request.references)};
  const std::string prompt(trim(request.class_prompt));
  if (prompt.empty() && request.regularization_images.empty()) return {subject};
  if (request.task && !find_setting("dataset.prior")->applies_to(*request.task)) {
    throw InputError("Regularization images are for the tasks lora and full, and not for ",
                     name_of(*request.task), ". Leave out --class-prompt and --class-pictures.");
  }
  // Any number to generate lets the folder be missing, and the presets choose the real one.
  const DatasetSettings regularization{.path = request.regularization_images.empty()
                                                   ? folder / "class-pictures"
                                                   : normal_path(request.regularization_images),
                                       .encoding = request.encoding,
                                       .trigger = prompt,
                                       .prior = true,
                                       .generate = prompt.empty() ? 0 : 1};
  require_apart(subject, regularization);
  return {subject, regularization};
}

// A link to nothing counts too.
bool is_occupied(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(fs::symlink_status(path, unknown));
}

void refuse_existing_project(const fs::path& file) {
  if (is_occupied(file))
    throw InputError(file.string(), ": already exists. Edit it, or name another folder.");
}

// Written anew, since a copy would inherit the permissions of a read-only installation.
void copy_if_missing(const fs::path& from, const fs::path& to) {
  if (!is_occupied(to)) write_atomically(to, read_file(from));
}

// That which the request names, or else the family's, where training would harm the model without one.
fs::path training_adapter_for(const Engine& engine, const ModelSettings& model) {
  const FamilySpec* family = engine.family(model);
  if (family == nullptr || (!family->distilled_sampling && family->training_adapter.empty()))
    return model.training_adapter;
  const std::optional<Variant> variant = engine.describe(model).variant;
  if (!variant) {
    const std::optional<Variant> hint = variant_hint(model.path);
    throw InputError(model.path.string(),
                     ": does not say whether it is the base model or the distilled one, and the two are ",
                     "trained differently. Add --variant base or --variant distilled.",
                     hint ? concat(" Its name suggests ", name_of(*hint), ".") : "");
  }
  const bool lacks_one = model.training_adapter.empty() && wants_training_adapter(*family, *variant);
  return lacks_one ? fs::path(family->training_adapter) : model.training_adapter;
}

// `check` tries the settings as they then are. Where no base would fit, the resolution may come down.
BaseChoice fit_to_machine(Settings& settings, const CheckReport& first,
                          const std::function<CheckReport()>& check) {
  const FamilySpec& family = family_named(first.model.family);
  const auto check_with = [&](BasePrecision base) {
    settings.precision.base = base;
    return check();
  };
  // What trains cannot be quantised.
  const bool is_frozen = settings.task != TaskKind::full;
  if (family.medium == Medium::images ? !family.presets.may_lower_resolution : !is_frozen)
    return {.report = check()};
  const auto own =
      std::ranges::find(first.precision, family.components.front().name, &PlannedPrecision::module);
  const BasePrecision half = own->storage == Precision::bf16 ? BasePrecision::bf16 : BasePrecision::fp16;
  if (family.medium == Medium::text) return choose_base(check_with, half);
  for (std::int64_t& side = settings.train.resolution.value();; side -= 256) {
    BaseChoice choice = family.presets.may_quantise && is_frozen ? choose_base(check_with, half)
                                                                 : BaseChoice{.report = check()};
    if (choice.report.memory.problem.empty() || side <= smallest_preset_resolution) return choice;
  }
}

}  // namespace

std::optional<Variant> variant_hint(const fs::path& model) {
  const std::string name = ascii_lower(model.filename().string());
  const auto has = [&](const char* words) { return std::regex_search(name, std::regex(words)); };
  if (has("(^|[^a-z])(base|raw|(de|un)[-_]?(turbo|distill))")) return Variant::base;
  return has("turbo|distill") ? std::optional(Variant::distilled) : std::nullopt;
}

CreatedProject create_project(const Engine& engine, const NewProject& request, const std::stop_token& stop) {
  const fs::path folder = normal_path(request.folder);
  const fs::path file = folder / project_file_name;
  refuse_existing_project(file);
  require_writable_folder(folder);
  const std::vector<DatasetSettings> datasets = datasets_for(request, folder);
  const TaskKind task = request.task.value_or(TaskKind::lora);
  Settings plain{.task = task,
                 .model = model_arguments(request.model),
                 .datasets = datasets,
                 .output = {.dir = folder / OutputSettings().dir, .name = result_name(folder, task)}};
  validate(plain);
  if (request.download) request.download(plain.model);
  plain.model.training_adapter = training_adapter_for(engine, plain.model);
  if (request.download) request.download(plain.model);
  if (plain.datasets.back().prior && engine.medium(plain) == Medium::text)
    throw InputError(
        "A language model takes no regularization images. Leave out --class-prompt and --class-pictures.");
  if (!request.task) plain.task = engine.usual_task(plain);
  const auto check = [&](Project project) {
    project.settings.train.has_device_alone = true;
    return engine.check(project, stop);
  };
  const CheckReport report = check({file, plain});
  // Presets cannot be chosen for a model that is yet to be downloaded.
  if (report.awaits_download()) throw InputError(join(report.warnings, " "));

  const Medium medium = report.model.medium;
  const FamilySpec* family = &family_named(report.model.family);
  Settings settings = with_presets(plain, request.goal, report);
  BaseChoice choice = fit_to_machine(settings, report, [&] {
    return check(read_project(project_text(settings, folder, medium, family), file));
  });
  settings.precision.base = choice.base;
  const std::string text = project_text(settings, folder, medium, family);
  CreatedProject created{.project = read_project(text, file)};
  created.report = std::move(choice.report);
  created.base_reason = std::move(choice.reason);
  if (stop.stop_requested()) throw Interrupted();
  refuse_existing_project(file);  // Checking a large dataset takes a while.
  write_atomically(file, text);
  return created;
}

fs::path copy_demo(const fs::path& folder, Medium medium) {
  const bool text = medium == Medium::text;
  fs::path file = normal_path(folder) / project_file_name;
  if (is_occupied(file) && !is_occupied(folder / (text ? "galley.jsonl" : "base.safetensors"))) {
    throw InputError(folder.string(), ": already holds another project. Name a new folder for the demo.");
  }
  require_writable_folder(folder);
  try {
    const fs::path demo = resource_path(text ? "text-demo" : "demo");
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(demo)) {
      const fs::path name = entry.path().lexically_relative(demo);
      if (entry.is_regular_file() && name != project_file_name) copy_if_missing(entry.path(), folder / name);
    }
    // Last, so that an interrupted copy is not taken for another project.
    copy_if_missing(demo / project_file_name, file);
  } catch (const std::runtime_error& error) {
    throw InputError("The demo cannot be copied to ", folder.string(), ". ", error.what());
  }
  return file;
}

}  // namespace halftune
