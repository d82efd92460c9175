#include "tasks/caption/captioning.h"

#include <deque>
#include <future>

#include "data/images/captions.h"
#include "device/cuda_loading.h"
#include "formats/language_model.h"
#include "hub/hub_models.h"

namespace halftune {
namespace {

// Decodes the next images on other threads, and gives them in order.
class ImageFeed {
 public:
  ImageFeed(const Captioner& captioner, const std::vector<ImageToCaption>& images)
      : captioner_(captioner), images_(images) {}

  std::size_t given() const { return given_; }
  bool is_empty() const { return given_ == images_.size(); }

  // Throws InputError, and then goes on with the next.
  LoadedImage next() {
    constexpr std::size_t ahead = 4;
    for (std::size_t index = given_ + loading_.size(); index < std::min(given_ + ahead, images_.size());
         ++index)
      loading_.push_back(
          std::async(std::launch::async, [this, index] { return captioner_.load(images_[index]); }));
    std::future<Image> first = std::move(loading_.front());
    loading_.pop_front();
    const std::size_t index = given_++;
    return {index, first.get()};
  }

 private:
  const Captioner& captioner_;
  const std::vector<ImageToCaption>& images_;
  std::size_t given_ = 0;
  std::deque<std::future<Image>> loading_;
};

CaptionedImage completed_caption(CaptionedImage written, const ImageToCaption& image) {
  if (written.caption.empty()) {
    written.problem = concat(image.path.string(), ": the captioner wrote nothing about it. Try another ",
                             "captioner or instruction.");
  } else {
    written.caption = with_trigger(written.caption, tidy_caption(image.trigger));
  }
  return written;
}

}  // namespace

std::vector<CaptionerChoice> captioner_choices(std::int64_t gpu_bytes, bool prefers_tags) {
  constexpr std::int64_t megabyte = 1'000'000;
  std::vector<CaptionerChoice> choices = {
      {"Qwen/Qwen3-VL-4B-Instruct", "Qwen3-VL 4B",
       "Writes the most exact sentences. For a GPU with 12 GB or more.", false, 8890 * megabyte},
      {"Qwen/Qwen3-VL-2B-Instruct", "Qwen3-VL 2B", "Writes exact sentences. For a GPU with 8 GB or more.",
       false, 4270 * megabyte},
      {"HuggingFaceTB/SmolVLM-256M-Instruct", "SmolVLM",
       "Writes simple sentences, and is quick even on a CPU.", false, 517 * megabyte},
      {"SmilingWolf/wd-vit-tagger-v3", "WD tagger",
       "Writes Danbooru tags, for anime models that were trained on those.", true, 379 * megabyte}};
  // The weights, and room for the batch.
  constexpr std::int64_t working_bytes = 1500 * megabyte;
  const auto usual = std::ranges::find_if(choices, [&](const CaptionerChoice& choice) {
    const bool fits =
        choice.download_bytes < working_bytes || choice.download_bytes + working_bytes <= gpu_bytes;
    return fits && choice.writes_tags == prefers_tags;
  });
  std::rotate(choices.begin(), usual, usual + 1);
  for (CaptionerChoice& choice : choices) {
    try {
      if (cached_vision_model(choice.id)) choice.download_bytes = 0;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): using it will say what is wrong.
    }
  }
  return choices;
}

void caption_images(const CaptionRequest& request, at::Device device, Channel& channel,
                    const TakeCaption& take) {
  if (request.images.empty()) return;
  const fs::path folder = fetch_vision_model(
      request.model, [&](ProgressEvent event) { channel.report(std::move(event)); }, channel.stop_token());
  channel.report(ProgressEvent{"loading the captioner", 0, 1});
  const auto captioner =
      open_captioner(transformers_folder(folder), {.instruction = request.instruction,
                                                   .device = device,
                                                   .has_bf16 = device.is_cpu() || has_bf16(request.device)});
  for (const std::string& warning : captioner->warnings) channel.warn(warning);
  caption_images(*captioner, request.images, channel, take);
}

void caption_images(Captioner& captioner, const std::vector<ImageToCaption>& images, Channel& channel,
                    const TakeCaption& take) {
  ImageFeed feed(captioner, images);
  ProgressEvent progress{"captioning", -1, std::ssize(images)};
  while (true) {
    // An image in hand is half done. Otherwise a small folder would show nothing until its end.
    const std::int64_t done = static_cast<std::int64_t>(feed.given()) - (captioner.in_hand() + 1) / 2;
    if (std::exchange(progress.done, done) != done) channel.report(progress);
    if (feed.is_empty() && captioner.in_hand() == 0) return;
    channel.throw_if_stopping();
    std::optional<LoadedImage> arrival;
    try {
      if (!feed.is_empty() && captioner.in_hand() < captioner.room()) arrival = feed.next();
    } catch (const InputError& error) {
      take({.index = feed.given() - 1, .problem = error.what()});
      continue;
    }
    for (const CaptionedImage& written : captioner.advance(arrival))
      take(completed_caption(written, images[written.index]));
  }
}

}  // namespace halftune
