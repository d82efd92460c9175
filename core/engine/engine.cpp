#include "engine/engine.h"

#include <c10/util/ScopeExit.h>

#include <utility>

#include "data/text/pair_records.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "device/parallel.h"
#include "distributed/c10d_group.h"
#include "engine/group_agreement.h"
#include "engine/setup.h"
#include "engine/step_export.h"
#include "engine/training_run.h"
#include "hub/hub_models.h"
#include "nn/fast_path.h"
#include "tasks/caption/captioning.h"
#include "tasks/images/likeness/image_embedder.h"
#include "tasks/model_kind.h"
#include "tasks/text/text_chat.h"

namespace halftune {
namespace {

FastPath::Warn warnings_to(Channel& channel) {
  return [&channel](const std::string& message) { channel.warn(message); };
}

template <typename Work>
auto plainly(const Work& work) {
  decltype(work()) result;
  with_plain_errors([&] { result = work(); });
  return result;
}

// The studio lives on, and the next run may be another process's. A GPU that has failed has nothing to give.
auto leaving_the_gpu_free(at::Device device) {
  return c10::make_scope_exit([device] {
    try {
      if (!device.is_cpu()) release_spare_memory(device);
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch)
    }
  });
}

bool is_at_hand(const ModelSettings& model) {
  try {
    return fs::exists(local_model_path(model));
  } catch (const std::runtime_error&) {
    return false;
  }
}

void on_device_for(const SampleRequest& request, Channel& channel, const std::function<void()>& work) {
  with_plain_errors([&] {
    const at::Device device = set_up_device(request.device, request.precision);
    const auto release = leaving_the_gpu_free(device);
    const FastPath fast(device, request.fast == Fast::automatic, warnings_to(channel));
    const auto cap = cap_memory(device, std::nullopt, channel);
    const auto throttle = throttle_spinning(crowding_probe(thread_count(0)));
    download_for(request.model, channel);
    work();
  });
}

class TorchEngine final : public Engine {
 public:
  Medium medium(const Settings& settings) const override {
    if (is_at_hand(settings.model)) return kind_of(settings.model).medium;
    const bool text = !settings.datasets.empty() && holds_text(settings.datasets.front().path);
    return text ? Medium::text : Medium::images;
  }

  const FamilySpec* family(const ModelSettings& model) const override {
    try {
      return find_family(model_files(local_model_path(model)), kind_of(model).medium);
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  TaskKind usual_task(const Settings& settings) const override {
    const auto has_pairs = [](const DatasetSettings& dataset) {
      return holds_pairs({.path = dataset.path, .encoding = dataset.encoding});
    };
    const bool prefers =
        medium(settings) == Medium::text && std::ranges::all_of(settings.datasets, has_pairs);
    return prefers ? TaskKind::dpo : TaskKind::lora;
  }

  ModelSummary describe(const ModelSettings& settings) const override {
    return plainly([&] { return kind_of(settings).describe(settings); });
  }

  CheckReport check(const Project& project, const std::stop_token& stop) const override {
    require_capable_device(project.settings.train.device, project.settings.precision);
    // The studio checks after every edit, so a check never starts a download.
    CheckReport waiting;
    for (const fs::path& id : pending_downloads(project.settings.model)) {
      waiting.warnings.push_back(
          concat(id.string(), ": is not on this machine, and will be downloaded from ",
                 "Hugging Face when training starts. Until then, nothing else is checked."));
    }
    if (!waiting.warnings.empty()) return waiting;
    return plainly([&] {
      CheckReport report = kind_of(project.settings.model).open_job(project.settings, stop)->check();
      require_writable_folder(project.settings.output.dir);
      return report;
    });
  }

  FinishedEvent train(const TrainRequest& request, Channel& channel) const override {
    // A chat that has been told to end may still hold the memory that the run is planned for.
    for (; open_chats_ > 0; channel.throw_if_stopping())
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return work_in_group(request.place, channel, [&](ProcessGroup& group) {
      return plainly([&] {
        const Settings settings = settings_for_group(request, group);
        // A device that cannot be used is refused before anything is downloaded or made.
        const at::Device device =
            set_up_device(settings.train.device, settings.precision, request.place.local_rank);
        const auto release = leaving_the_gpu_free(device);
        const FastPath fast(device, settings.train.fast == Fast::automatic, warnings_to(channel));
        const auto cap = cap_memory(device, settings.train.memory_limit_gib, channel);
        const auto throttle =
            throttle_spinning(crowding_probe(thread_count(settings.train.threads, request.place.local_size)));
        return train_job(open_run(settings, request, group, channel), request, group, channel);
      });
    });
  }

  void sample(const SampleRequest& request, Channel& channel) const override {
    on_device_for(request, channel, [&] { kind_of(request.model).sample(request, channel); });
  }

  void sample_each(const std::vector<SampleRequest>& requests, Channel& channel,
                   const std::function<void(std::size_t)>& written) const override {
    on_device_for(requests.front(), channel, [&] { sample_images(requests, channel, written); });
  }

  void chat(const SampleRequest& request, Channel& channel,
            const std::function<void(Chat&)>& talk) const override {
    ++open_chats_;
    const auto closing = c10::make_scope_exit([this] { --open_chats_; });
    channel.throw_if_stopping();
    on_device_for(request, channel, [&] {
      if (kind_of(request.model).medium != Medium::text)
        throw InputError(request.model.path.string(), ": is not a language model. For images, use sample.");
      const auto release = c10::make_scope_exit(release_freed_memory);
      TextChat own(request, channel);
      talk(own);
    });
  }

  std::vector<CaptionerChoice> captioners(const std::string& device,
                                          const FamilySpec* family) const override {
    return plainly([&] {
      const at::Device chosen = choose_device(device);
      return captioner_choices(chosen.is_cpu() ? 0 : usable_memory(chosen),
                               family != nullptr && family->trained_on_tags);
    });
  }

  void caption(const CaptionRequest& request, Channel& channel, const TakeCaption& take) const override {
    on_device_for({.device = request.device}, channel, [&] {
      const auto release = c10::make_scope_exit(release_freed_memory);
      caption_images(request, choose_device(request.device), channel, take);
    });
  }

  bool has_likeness_model() const override { return likeness_model_folder().has_value(); }

  void download_likeness_model(const std::function<void(ProgressEvent)>& report,
                               const std::stop_token& stop) const override {
    fetch_vision_model(likeness_model, report, stop);
  }

  std::vector<std::pair<std::size_t, std::size_t>> look_alikes(const std::vector<fs::path>& images,
                                                               const std::stop_token& stop) const override {
    const std::optional<fs::path> model = likeness_model_folder();
    if (!model) return {};
    return plainly([&] { return halftune::look_alikes(*model, images, stop); });
  }

  fs::path export_adapter(const ExportRequest& request) const override {
    return plainly([&] { return export_step(request); });
  }

  fs::path merge(const MergeRequest& request, Channel& channel) const override {
    download_for(request.model, channel);
    return plainly([&] { return kind_of(request.model).merge(request, channel); });
  }

 private:
  mutable std::atomic<int> open_chats_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_engine() {
  start_tensor_runtime();
  return std::make_unique<TorchEngine>();
}

}  // namespace halftune
