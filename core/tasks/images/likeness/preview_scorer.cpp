#include "tasks/images/likeness/preview_scorer.h"

#include "device/device.h"
#include "hub/hub_models.h"

namespace halftune {
namespace {

// Each takes a CPU about a fifth of a second, once.
constexpr std::size_t most_compared_images = 200;

// An even sample of a large set, and the images that a prompt asks for by their own caption.
std::vector<const DatasetImage*> compared_images(const ImageJob& job) {
  const std::vector<ExampleImage>& all = job.examples.images();
  std::set<std::size_t> chosen;
  for (std::size_t place = 0; place < most_compared_images; ++place)
    chosen.insert(place * all.size() / most_compared_images);
  for (const std::string& prompt : job.preview_prompts()) {
    const auto asked = std::ranges::find(all, prompt, &DatasetImage::caption);
    if (asked != all.end()) chosen.insert(asked - all.begin());
  }
  std::vector<const DatasetImage*> images;
  images.reserve(chosen.size());
  for (const std::size_t index : chosen) images.push_back(&all[index]);
  return images;
}

}  // namespace

PreviewScorer::PreviewScorer(const ImageJob& job, Channel& channel) : job_(job) {
  if (job.settings.preview.score != Switch::on) return;
  const auto report = [&](ProgressEvent event) { channel.report(std::move(event)); };
  try_to([&] { fetch_vision_model(likeness_model, report, channel.stop_token()); }, channel);
}

void PreviewScorer::try_to(const std::function<void()>& work, Channel& channel) {
  try {
    if (!has_failed_) with_plain_errors(work);
  } catch (const Interrupted&) {
    return;
  } catch (const std::exception& error) {
    has_failed_ = true;
    channel.warn(concat("Previews are not scored. ", error.what()));
  }
}

std::optional<PreviewScore> PreviewScorer::score(const Image& preview, std::int64_t step, std::size_t prompt,
                                                 Channel& channel) {
  std::optional<PreviewScore> found;
  const auto measure = [&] {
    const std::optional<fs::path> model = likeness_model_folder();
    if (!model) return;
    ImageEmbedder embedder(*model);
    if (!training_) training_.emplace(compared_images(job_), embedder, channel);
    found = scores_[{step, prompt}] = training_->score(preview, embedder);
  };
  try_to(measure, channel);
  if (found && found->copy && !std::exchange(has_told_of_copy_, true)) {
    channel.warn(
        concat("Preview ", prompt + 1, " of step ", step, " is nearly a copy of ", found->nearest,
               ". The model may be learning its images by heart: prefer an earlier step, or add more "
               "varied images."));
  }
  return found;
}

StepScore PreviewScorer::score_of_step(std::int64_t step, const OutputFolder& output, Channel& channel) {
  StepScore all;
  for (std::size_t prompt = 0, count = job_.preview_prompts().size(); prompt < count; ++prompt) {
    const fs::path file = output.preview(step, prompt);
    try {
      if (!scores_.contains({step, prompt}) && likeness_model_folder())
        score(load_image(file, image_size(file)), step, prompt, channel);
    } catch (const std::runtime_error&) {
      return {};  // That step has no previews, or somebody has removed one.
    }
    if (!scores_.contains({step, prompt})) return {};
    all.add(scores_.at({step, prompt}));
  }
  return all;
}

}  // namespace halftune
