#include <c10/core/GradMode.h>

#include <iomanip>
#include <thread>

#include "base/folder_lock.h"
#include "base/seeds.h"
#include "data/images/image_list.h"
#include "device/device.h"
#include "device/out_of_memory.h"
#include "tasks/images/examples.h"
#include "tasks/images/render.h"

namespace halftune {
namespace {

// Another process, of this run or of another, may be drawing the same images.
std::unique_ptr<FolderLock> lock_when_free(const fs::path& folder, Channel& channel) {
  while (true) {
    try {
      return std::make_unique<FolderLock>(folder);
    } catch (const InputError&) {
      if (std::error_code unknown; !fs::is_directory(folder, unknown)) throw;
    }
    channel.report(ProgressEvent{"waiting for the regularization images", 0, 1});
    channel.throw_if_stopping();
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
}

RenderRequest class_request(const Settings& settings, const DatasetSettings& dataset,
                            const ModelLoader& loader) {
  const std::int64_t side = training_side(dataset, settings.train, loader.model);
  RenderRequest request = render_request(settings.preview, side);
  request.size = {side, side};
  request.reports_progress = false;
  encode_prompts(request, loader, loader.model.tokenize(dataset.trigger),
                 loader.model.tokenize(settings.preview.negative_prompt), {});
  return request;
}

void fill_class_folder(const Settings& settings, const DatasetSettings& dataset, const ModelLoader& loader,
                       Channel& channel) {
  const c10::NoGradGuard no_grad;
  // Another process may have drawn some, or an earlier try.
  const std::int64_t missing = missing_regularization_images(dataset);
  if (missing == 0) return;
  const char* activity = "drawing regularization images";
  channel.report(ProgressEvent{activity, 0, missing});
  RenderRequest request = class_request(settings, dataset, loader);
  const Predict predict = loader.networks().denoiser(loader, {});
  const DecodeLatents decoder = loader.networks().vae_decoder(loader);
  PreviewPlan plan;
  for (std::int64_t number = 1, done = 0; done < missing; ++number) {
    const fs::path path = dataset.path / concat("class-", std::setfill('0'), std::setw(5), number, ".png");
    if (fs::exists(path)) continue;
    request.sampling.seed =
        derive_seed(static_cast<std::int64_t>(seed_of(dataset.trigger)), Purpose::prior, number);
    const Image image =
        decode_image(loader, decoder, render_latents(loader, predict, {}, request, plan, channel), plan);
    if (const fs::path caption = fs::path(path).replace_extension(".txt"); !fs::exists(caption))
      write_atomically(caption, concat(trim(dataset.trigger), "\n"));
    save_png(image, path);
    channel.report(ProgressEvent{activity, ++done, missing});
  }
}

}  // namespace

std::int64_t missing_regularization_images(const DatasetSettings& dataset) {
  if (!dataset.prior || dataset.generate == 0) return 0;
  if (std::error_code unknown; !fs::exists(dataset.path, unknown)) return dataset.generate;
  std::vector<std::string> warnings;
  return std::max<std::int64_t>(
      dataset.generate - std::ssize(list_images(dataset.path, warnings, dataset.masks, {}, dataset.encoding)),
      0);
}

void draw_regularization_images(const Settings& settings, const std::vector<std::size_t>& datasets,
                                const ModelLoader& loader, Channel& channel) {
  for (const std::size_t index : datasets) {
    const DatasetSettings& dataset = settings.datasets[index];
    require_writable_folder(dataset.path);
    // The run already holds its output folder, and would wait for itself.
    std::error_code absent;
    const bool held = fs::equivalent(dataset.path, settings.output.dir, absent);
    const std::unique_ptr<FolderLock> lock = held ? nullptr : lock_when_free(dataset.path, channel);
    remove_partial_files(dataset.path);
    offloading_if_short(loader.device, [&](const BlockSet& offloaded) {
      ModelLoader own = loader;
      own.offloaded = offloaded;
      fill_class_folder(settings, dataset, own, channel);
    });
    release_spare_memory(loader.device);
  }
}

}  // namespace halftune
