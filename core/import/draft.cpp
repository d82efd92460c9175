#include "import/draft.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hub_id.h"
#include "data/images/image_list.h"
#include "import/config_file.h"
#include "import/readers.h"
#include "project/paths.h"
#include "project/toml_tree.h"
#include "project/validation.h"

namespace halftune {
namespace {

std::string path_in(SourceKey key) {
  std::string text = key.text();
  if (std::ranges::any_of(text, is_control)) {
    key.refuse(concat("a path with a control character in it. ", backslash_advice));
  }
  // Windows' "Copy as path" adds them.
  std::erase(text, '"');
  return replace_all(text, "\\", "/");
}

}  // namespace

const FamilySpec* family_called(std::vector<std::string> FamilySpec::* names, const std::string& name) {
  const auto found = std::ranges::find_if(families(), [&](const FamilySpec& family) {
    return std::ranges::count(family.*names, ascii_lower(name), ascii_lower) > 0;
  });
  return found == families().end() ? nullptr : &*found;
}

Draft::Draft(ImportRequest request, Locate locate)
    : request_(std::move(request)), locate_(std::move(locate)) {}

bool Draft::set(SourceKey key, const std::string& setting, const SettingValue& value, std::size_t dataset) {
  const Setting& row = *find_setting(setting);
  if (!row.applies_to(settings.task)) {
    key.unused(concat("It does nothing in the task ", name_of(settings.task), "."));
    return false;
  }
  if (!row.applies_to(family_)) {
    key.dropped_if_on(concat("Halftune has no ", setting, " for ", family_->title, "."));
    return false;
  }
  const auto earlier = taken_.find(setting);
  if (earlier != taken_.end() && earlier->second != value) {
    key.dropped(concat("Halftune has one ", setting, ", which is ", value_text(earlier->second), "."));
    return false;
  }
  try {
    assign(settings, row, value, dataset);
  } catch (const InputError&) {
    key.dropped(concat(setting, " takes ", accepted_values(row), "."));
    return false;
  }
  if (!row.per_dataset()) taken_[setting] = value;
  key.carried(setting);
  return true;
}

bool Draft::copy(SourceKey key, const std::string& setting, std::size_t dataset) {
  if (!key) return false;
  const SettingKind kind = find_setting(setting)->field.kind;
  if (kind == SettingKind::boolean) return set(key, setting, key.flag(), dataset);
  if (kind == SettingKind::integer || kind == SettingKind::real)
    return set(key, setting, key.number(), dataset);
  return set(key, setting, key.text(), dataset);
}

bool Draft::translate(SourceKey key, const std::string& setting, const TextTable& names) {
  const auto found = names.find(key.lower());
  if (found != names.end()) return set(key, setting, found->second);
  const std::string kept = value_text(find_setting(setting)->read(settings));
  key.dropped(concat("Halftune has no such choice, so ", setting, " is ", kept, "."));
  return false;
}

std::optional<fs::path> Draft::find(SourceKey key) const {
  return key ? locate_(path_in(key)) : std::nullopt;
}

// Kept as the source has it, since it may only be on a disk that is not there now.
fs::path Draft::unfound_path(SourceKey key) const {
  const std::string text = path_in(key);
  return has_drive_letter(text) ? fs::path(text) : normal_path(request_.config.parent_path() / text);
}

NamedFolder Draft::named_folder(SourceKey key) const {
  const fs::path path = fs::path(path_in(key)).lexically_normal();
  return {path.has_filename() ? path : path.parent_path(), find(key).value_or(fs::path())};
}

void Draft::copy_path(SourceKey key, const std::string& setting, std::size_t dataset) {
  if (!key) return;
  const std::optional<fs::path> found = find(key);
  if (!set(key, setting, (found ? *found : unfound_path(key)).string(), dataset) || found) return;
  const std::string numbered = find_setting(setting)->numbered_key(dataset);
  if (std::ranges::count(missing_, numbered, &MissingPath::setting) == 0)
    missing_.push_back({numbered, key.text()});
}

void Draft::open_model(const fs::path& path) {
  const ModelFiles files = model_files(path);
  const ModelSummary model = detect_family(files, Medium::images).summarise(files);
  // Other trainers have one name for a family's sizes.
  const FamilySpec& actual = family_named(model.family);
  const bool is_relative = family_ != nullptr && !actual.kohya_names.empty() &&
                           std::ranges::count(family_->kohya_names, actual.kohya_names.front()) > 0;
  if (family_ != nullptr && family_ != &actual && !is_relative) {
    warnings_.push_back(concat("These settings were made for ", family_->title, ", but the model is ",
                               model.title, ". Check train.resolution."));
  }
  family_ = &actual;
  variant_known_ = model.variant.has_value();
  if (!model.prediction_guessed) prediction_ = model.prediction;
}

void Draft::take_model(SourceKey key, const FamilySpec* claimed) {
  family_ = claimed;
  fs::path& path = settings.model.path;
  if (!request_.model.empty()) {
    key.unused("Replaced by the model that you chose.");
    path = model_argument(request_.model);
    if (path.is_absolute()) return open_model(path);
    variant_known_ = !has_weights_extension(path.string());
  } else if (const std::optional<fs::path> found = find(key)) {
    key.carried("model.path");
    path = *found;
    try {
      return open_model(path);
    } catch (const InputError& error) {
      warnings_.emplace_back(error.what());
    }
  } else if (const std::optional<std::string> id = named_hub_id(key.text())) {
    key.carried("model.path");
    path = *id;
    variant_known_ = !has_weights_extension(*id);
  } else {
    if (key) key.carried("model.path");
    path = key ? unfound_path(key) : "FILL-IN-the-model.safetensors";
    missing_.insert(missing_.begin(), {"model.path", key.text()});
  }
  // sd-scripts' files do not say which script they are for.
  if (family_ == nullptr && !for_flow &&
      ascii_lower(path.filename().string()).find("xl") != std::string::npos)
    family_ = &family_named("sdxl");
}

void Draft::take_model_part(SourceKey key, const std::string& setting) {
  if (const std::optional<std::string> id = find(key) ? std::nullopt : named_hub_id(key.text())) {
    set(key, setting, *id);
  } else {
    copy_path(key, setting);
  }
}

void Draft::take_companions(SourceKey whole_model) {
  if (!whole_model) return;
  const std::optional<fs::path> folder = find(whole_model);
  for (const char* part : {"text_encoder", "vae"}) {
    const std::string setting = concat("model.", part);
    if (taken_.contains(setting)) continue;
    if (folder) set(whole_model, setting, (*folder / part).string());
    if (!folder) whole_model.approximated("Halftune takes the usual text encoder and VAE of such a model.");
  }
}

void Draft::take_timestep_sampling(SourceKey key, TimestepSampling sampling) {
  set(key, "train.timestep_sampling", name_of(sampling));
}

void Draft::take_quantisation(SourceKey key, BasePrecision base, bool exact) {
  if (set(key, "precision.base", name_of(base)) && !exact)
    key.approximated(concat("precision.base is ", name_of(base), ", the nearest format that Halftune has."));
}

void Draft::take_offloading(SourceKey key) {
  if (!key.is_on()) return;
  set(key, "train.offload", std::string("auto"));
  key.approximated("Halftune offloads as many frozen blocks as it must to fit the GPU.");
}

double Draft::usable_side(double side) const {
  const auto step =
      static_cast<double>(family_ != nullptr ? family_->side_multiple : FamilySpec().side_multiple);
  return std::round(side / step) * step;
}

void Draft::take_timesteps(SourceKey lowest_key, double lowest, SourceKey limit_key, double limit) {
  if (limit_key) set(limit_key, "train.max_timestep", limit);
  if (lowest >= static_cast<double>(settings.train.max_timestep)) {
    lowest_key.dropped("It leaves no timestep below train.max_timestep.");
  } else if (lowest_key) {
    set(lowest_key, "train.min_timestep", lowest);
  }
}

std::size_t Draft::add_dataset(SourceKey folder) {
  if (folders_.size() == most_config_tables) {
    throw InputError("has more than ", most_config_tables, " folders of images. Remove some.");
  }
  source_.trained.push_back(named_folder(folder));
  settings.datasets.emplace_back();
  folders_.push_back(folder);
  return folders_.size() - 1;
}

void Draft::leave_out_folder(SourceKey folder) { source_.left_out.push_back(named_folder(folder)); }

void Draft::take_resolution(SourceKey key, const std::vector<double>& sides, std::size_t dataset) {
  if (sides.size() > 2) key.refuse("more than a width and a height. Write it as in 512 or 512,640.");
  const double side = usable_side(std::sqrt(std::abs(sides.front() * sides.back())));
  const auto& common = settings.train.resolution;
  const bool is_own = common && static_cast<double>(*common) != side;
  if (!set(key, is_own ? "dataset.resolution" : "train.resolution", side, dataset)) return;
  if (sides.front() == side && sides.back() == side) return;
  key.approximated(concat("The resolution is ", side, ", a square of about that area",
                          settings.train.buckets ? "." : ", and without buckets images are cropped to it."));
}

void Draft::take_repeats(SourceKey key, std::size_t dataset) {
  if (!key) return;
  const Range range = *find_setting("dataset.repeats")->range;
  const double repeats = std::clamp(std::round(key.number()), range.low, range.high);
  set(key, "dataset.repeats", repeats, dataset);
  if (repeats == key.number()) return;
  key.approximated(concat("dataset.repeats is ", repeats, ", the nearest whole number from ", range.low,
                          " to ", range.high, ", so an epoch has another length."));
}

void Draft::take_masks_beside_images(SourceKey key) {
  masks_beside_ = key.flag();
  if (masks_beside_) key.carried("dataset.masks");
}

void Draft::set_in_epochs(SourceKey key, const std::string& setting) {
  if (key.is_on()) in_steps_.push_back({.key = key, .setting = setting, .epochs = key.number()});
}

void Draft::set_warmup_share(SourceKey key, double share) {
  in_steps_.push_back({.key = key, .setting = "train.warmup_steps", .share_of_run = share});
}

void Draft::settle_folders() {
  if (folders_.empty()) add_dataset({});
  const fs::path chosen = request_.data.empty() ? fs::path() : normal_path(request_.data);
  std::error_code unknown;
  if (!chosen.empty() && !fs::is_directory(chosen, unknown)) {
    throw InputError(chosen.string(), " is not a folder. Name the folder of images.");
  }
  const std::map<fs::path, FolderPlace> places = place_folders(source_.trained, chosen);
  for (std::size_t index = 0; index < folders_.size(); ++index) {
    const SourceKey& folder = folders_[index];
    DatasetSettings& dataset = settings.datasets[index];
    if (const auto place = places.find(source_.trained[index].named); place != places.end()) {
      dataset.path = place->second.path;
      if (place->second.is_replacement) folder.unused("Replaced by the folder that you chose.");
    } else {
      dataset.path = folder ? unfound_path(folder) : "FILL-IN-the-images";
      missing_.push_back({concat("dataset.", index, ".path"), folder.text()});
      folders_found_ = folders_found_ && dataset.prior;
    }
    if (folder && !folder.decided()) folder.carried("dataset.path");
    if (masks_beside_) dataset.masks = dataset.path;
  }
  std::ranges::move(exclude_subfolders(settings.datasets, source_, places), std::back_inserter(warnings_));
}

std::optional<double> Draft::steps_per_epoch() const {
  if (!folders_found_) return {};
  double examples = 0;
  for (const DatasetSettings& dataset : settings.datasets) {
    if (dataset.prior) continue;
    std::vector<std::string> left_to_check;
    const std::set<std::string> excluded(dataset.exclude.begin(), dataset.exclude.end());
    try {
      for (const ListedImage& image :
           list_images(dataset.path, left_to_check, dataset.masks, dataset.controls)) {
        if (excluded.contains(image.name)) continue;
        examples += static_cast<double>(dataset.repeats.value_or(image.repeats));
      }
    } catch (const InputError&) {
      return {};
    }
  }
  if (examples == 0) return {};
  const auto per_step = static_cast<double>(settings.train.batch_size * settings.train.accumulation);
  return std::ceil(examples * (1 - settings.validation.share) / per_step);
}

void Draft::convert_to_steps() {
  if (in_steps_.empty()) return;
  const std::optional<double> epoch = steps_per_epoch();
  const TrainSettings& train = settings.train;
  const double run = train.epochs ? epoch.value_or(0) * static_cast<double>(*train.epochs)
                                  : static_cast<double>(train.steps.value_or(TrainSettings::default_steps));
  for (const auto& [key, setting, epochs, share_of_run] : in_steps_) {
    if (!epoch && (epochs != 0 || train.epochs)) {
      key.dropped(
          "Halftune counts this in steps, which depend on the images. Import with them to carry it over.");
    } else {
      set(key, setting, std::floor(epochs * epoch.value_or(0) + share_of_run * run + 1e-6));
    }
  }
}

Import Draft::finish(ConfigKind kind) {
  if (family_ != nullptr && !family_->trains(settings.task)) {
    throw InputError("is for the task ", name_of(settings.task), ", which Halftune lacks for ",
                     family_->title, ". Import a LoRA's settings.");
  }
  if (is_flow() && !variant_known_ && !settings.model.variant &&
      (family_ == nullptr || family_->distilled_sampling)) {
    warnings_.emplace_back(
        "These settings do not say whether the model is the base or the distilled one. Set model.variant.");
  }
  settle_folders();
  convert_to_steps();
  if (prediction_ == Prediction::epsilon && settings.model.prediction == Prediction::v) {
    warnings_.emplace_back(
        "These settings train v-prediction, but nothing marks the model as such. If it is an ordinary model, "
        "set model.prediction to auto.");
  }
  return {.config = request_.config,
          .kind = kind,
          .settings = settings,
          .keys = ledger.close(),
          .missing = missing_,
          .warnings = warnings_};
}

}  // namespace halftune
