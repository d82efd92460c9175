#include "hub/hub_models.h"

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "families/flow/files/survey.h"
#include "hub/environment.h"
#include "hub/needed_files.h"
#include "hub/remote_repository.h"

namespace halftune {
namespace {

std::optional<WantedModel> wanted_as(ModelRole role, const fs::path& name) {
  const auto id = parse_hub_id(name.string());
  return id ? std::optional(WantedModel{name, *id, role}) : std::nullopt;
}

std::optional<WantedModel> wanted_itself(const ModelSettings& settings) {
  std::optional<WantedModel> model = wanted_as(ModelRole::model, settings.path);
  if (model && !settings.vae.empty()) model->replaced.insert(ComponentKind::vae);
  if (model && !settings.text_encoder.empty()) model->replaced.insert(ComponentKind::text_encoder);
  return model;
}

// In the order of ModelRole.
constexpr std::array role_fields = {&ModelSettings::path, &ModelSettings::text_encoder, &ModelSettings::vae,
                                    &ModelSettings::training_adapter};

bool snapshot_holds(const fs::path& snapshot, const std::string& name) {
  std::error_code absent;
  return fs::is_regular_file(snapshot / name, absent);
}

std::optional<fs::path> find_in_cache(const WantedModel& model) {
  const auto snapshot = CachedRepository(model.id.repository).main_snapshot();
  if (!snapshot) return std::nullopt;
  const auto has = [&](const std::string& name) { return snapshot_holds(*snapshot, name); };
  const auto place = [&](const std::string& name) { return *snapshot / name; };
  if (!needed_files(model, {has, has, place}).missing.empty()) return std::nullopt;
  return model.id.file.empty() ? *snapshot : place(model.id.file);
}

// A transformer's id stands for its family's usual companions too, unless others lie beside it in the cache.
ModelSettings with_usual_companions(ModelSettings settings, const WantedModel& model) {
  const auto file = model.id.file.empty() ? std::nullopt : find_in_cache(model);
  if (!file || (!settings.vae.empty() && !settings.text_encoder.empty())) return settings;
  try {
    const ModelFiles files = model_files(*file);
    const FamilySpec& family = detect_family(files, Medium::images);
    if (!family.flow) return settings;
    for (const ModelPart& part : flow::survey(family, files, {}).parts) {
      fs::path& named = part.name == "vae" ? settings.vae : settings.text_encoder;
      if (named.empty() && !part.problem.empty()) named = flow::usual_companion(family, part.name).hub_id;
    }
    return settings;
  } catch (const InputError&) {
    return settings;  // Opening it will say what is wrong.
  }
}

std::vector<WantedModel> wanted_models(ModelSettings settings) {
  std::vector<WantedModel> wanted;
  if (const auto itself = wanted_itself(settings)) {
    wanted.push_back(*itself);
    settings = with_usual_companions(std::move(settings), *itself);
  }
  for (const ModelRole role : {ModelRole::text_encoder, ModelRole::vae, ModelRole::lora}) {
    if (const auto model = wanted_as(role, settings.*role_fields.at(static_cast<std::size_t>(role))))
      wanted.push_back(*model);
  }
  return wanted;
}

fs::path place_in_cache(const WantedModel& model) {
  if (const auto place = find_in_cache(model)) return *place;
  throw InputError(model.name.string(), ": has not been downloaded yet. Training downloads it, and so does ",
                   "halftune check.");
}

std::vector<WantedModel> uncached_models(std::vector<WantedModel> models) {
  std::erase_if(models, [](const WantedModel& model) { return find_in_cache(model).has_value(); });
  if (models.empty() || !hub_is_offline()) return models;
  throw InputError(models.front().name.string(),
                   ": there is no such file or folder, the Hugging Face cache (", hub_cache_folder().string(),
                   ") does not hold all of it, and HF_HUB_OFFLINE forbids a ",
                   "download. Check the name, or unset HF_HUB_OFFLINE.");
}

// In MiB, and a few times a second at most.
class DownloadMeter {
 public:
  DownloadMeter(const fs::path& name, std::int64_t total, const std::function<void(ProgressEvent)>& report)
      : event_{concat("downloading ", name.string(), " (MiB)"), 0, mebibytes(total)}, report_(report) {
    report_(event_);
  }

  void show(std::int64_t bytes) {
    const auto now = std::chrono::steady_clock::now();
    const std::int64_t done = mebibytes(bytes);
    if (done == event_.done || (done < event_.total && now - shown_ < std::chrono::milliseconds(200))) return;
    event_.done = done;
    shown_ = now;
    report_(event_);
  }

 private:
  static std::int64_t mebibytes(std::int64_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

  ProgressEvent event_;
  const std::function<void(ProgressEvent)>& report_;
  std::chrono::steady_clock::time_point shown_;
};

[[noreturn]] void refuse_incomplete(const WantedModel& model, const std::string& missing) {
  throw InputError(model.name.string(), ": there is no such file or folder, and ", model.id.repository,
                   " at ", hub_endpoint(), " has no ", missing, ". Check the name",
                   model.id.file.empty() ? concat(", or name one file in it, as in ", model.id.repository,
                                                  "/model.safetensors.")
                                         : ".");
}

void require_room(const WantedModel& model, const std::vector<RemoteFile>& files,
                  const CachedRepository& cache) {
  std::error_code unknown;
  std::int64_t lacking = 0;
  for (const RemoteFile& file : files) {
    if (fs::exists(cache.blob(file.checksum), unknown)) continue;
    const auto partial = fs::file_size(cache.partial_blob(file.checksum), unknown);
    lacking += file.size - (unknown ? 0 : static_cast<std::int64_t>(partial));
  }
  fs::create_directories(hub_cache_folder(), unknown);
  const auto room = static_cast<std::int64_t>(fs::space(hub_cache_folder(), unknown).available);
  if (unknown || lacking <= room) return;
  throw RunError(model.name.string(), ": its download needs ", readable_bytes(lacking), ", but ",
                 hub_cache_folder().string(), " has ", readable_bytes(room),
                 " free. Free some space, or set HF_HOME to another disk.");
}

void download_model(const WantedModel& model, const std::function<void(ProgressEvent)>& report,
                    const std::stop_token& stop) {
  report({concat("looking up ", model.name.string()), 0, 1});
  RemoteRepository remote(model.id.repository, stop, [&](const std::string& news) { report({news, 0, 1}); });
  const CachedRepository cache(model.id.repository);
  const auto has = [&](const std::string& name) { return remote.find(name).has_value(); };
  const auto is_cached = [&](const std::string& name) {
    return snapshot_holds(cache.snapshot(remote.commit()), name);
  };
  const auto fetch = [&](const std::string& name) {
    download_file(remote, remote.find(name).value(), cache, [](std::int64_t) {}, stop);
    return cache.snapshot(remote.commit()) / name;
  };
  const NeededFiles needed = needed_files(model, {has, is_cached, fetch});
  if (!needed.missing.empty()) refuse_incomplete(model, needed.missing);

  std::vector<RemoteFile> files;
  std::int64_t total = 0;
  for (const std::string& name : needed.names) {
    if (!is_cached(name)) total += files.emplace_back(remote.find(name).value()).size;
  }
  require_room(model, files, cache);
  DownloadMeter meter(model.name, total, report);
  std::int64_t done = 0;
  for (const RemoteFile& file : files) {
    download_file(remote, file, cache, [&](std::int64_t bytes) { meter.show(done + bytes); }, stop);
    meter.show(done += file.size);
  }
  // Last, so that an earlier snapshot stays in use until this one is whole.
  cache.set_main(remote.commit());
}

}  // namespace

std::vector<fs::path> pending_downloads(const ModelSettings& settings) {
  std::vector<fs::path> names;
  for (const WantedModel& model : uncached_models(wanted_models(settings))) names.push_back(model.name);
  return names;
}

void download_models(const ModelSettings& settings, const std::function<void(ProgressEvent)>& report,
                     const std::stop_token& stop) {
  // A transformer's companions are known only once it is here. And two files may share a repository, which
  // fetching one may move to a new commit.
  for (int pass = 0; pass < 3; ++pass) {
    for (const WantedModel& model : uncached_models(wanted_models(settings)))
      download_model(model, report, stop);
  }
}

fs::path local_model_path(const ModelSettings& settings) {
  const auto model = wanted_itself(settings);
  return model ? place_in_cache(*model) : settings.path;
}

ModelSettings with_local_paths(ModelSettings settings) {
  for (const WantedModel& model : wanted_models(settings))
    settings.*role_fields.at(static_cast<std::size_t>(model.role)) = place_in_cache(model);
  return settings;
}

std::optional<fs::path> cached_vision_model(const fs::path& name) {
  const auto model = wanted_as(ModelRole::vision, name);
  return model ? find_in_cache(*model) : name;
}

fs::path fetch_vision_model(const fs::path& name, const std::function<void(ProgressEvent)>& report,
                            const std::stop_token& stop) {
  const auto model = wanted_as(ModelRole::vision, name);
  if (!model) return name;
  if (!uncached_models({*model}).empty()) download_model(*model, report, stop);
  return place_in_cache(*model);
}

}  // namespace halftune
