#include "ui/dataset/image_review.h"

#include "data/images/review/duplicates.h"

namespace halftune {
namespace {

// So that a large folder's first findings show early.
constexpr std::size_t reviewed_at_once = 200;

struct ReviewedImage {
  std::string path;
  Cutout cutout;
};

std::vector<ImageDigest> digests_of(const std::vector<ReviewedImage>& images, const std::stop_token& stop) {
  std::vector<ImageDigest> digests;
  for (const ReviewedImage& image : images) {
    if (stop.stop_requested()) throw Interrupted();
    try {
      digests.push_back(digest_of(image.path, image.cutout));
    } catch (const InputError&) {
      digests.emplace_back();  // The library names it as damaged.
    }
  }
  return digests;
}

// Each dataset on its own, since a folder may be listed twice. With an engine, also by likeness.
std::vector<ImageReview::Finding> reviewed(const std::vector<std::vector<ReviewedImage>>& datasets,
                                           std::size_t first, const Engine* engine,
                                           const std::stop_token& stop) {
  std::vector<ImageReview::Finding> findings;
  for (const std::vector<ReviewedImage>& images : datasets) {
    const std::vector<ImageDigest> digests = digests_of(images, stop);
    std::vector<fs::path> paths;
    paths.reserve(images.size());
    for (const ReviewedImage& image : images) paths.emplace_back(image.path);
    std::vector<std::pair<std::size_t, std::size_t>> look_alikes;
    if (engine != nullptr) look_alikes = engine->look_alikes(paths, stop);
    const auto better = near_duplicates(digests, look_alikes, stop);
    for (std::size_t index = 0; index < images.size(); ++index)
      findings.push_back({digests[index].blurred(), first + better[index].value_or(index)});
    first += images.size();
  }
  return findings;
}

}  // namespace

ImageReview::ImageReview(Studio& studio, std::function<void()> found)
    : studio_(studio), found_(std::move(found)) {
  const auto compare_again = [this] {
    reviewer_.cancel();
    compared_ = Compared::nothing;
  };
  connect(&studio.library, &ImageLibrary::relisted, this, [this, compare_again] {
    compare_again();
    findings_.clear();
  });
  connect(&studio.library.image_edits, &LibraryEdits::changed, this, [this, compare_again] {
    compare_again();
    pause_.start();
  });
  pause_.setSingleShot(true);
  pause_.setInterval(1000);
  connect(&pause_, &QTimer::timeout, this, &ImageReview::go_on);
  connect(&studio.library, &ImageLibrary::measured, this, &ImageReview::go_on);
  connect(&studio.run, &RunSession::state_changed, this, &ImageReview::go_on);
}

void ImageReview::set_wanted(bool wanted) {
  wanted_ = wanted;
  go_on();
}

void ImageReview::go_on() {
  if (!wanted_ || studio_.run.active()) return reviewer_.cancel();
  const ImageLibrary& library = studio_.library;
  const std::size_t count = library.images().size();
  if (reviewer_.busy() || compared_ == Compared::likeness || count == 0 || !library.verified()) return;
  const bool by_likeness = compared_ == Compared::pixels;
  if (by_likeness && !studio_.engine.has_likeness_model()) return;
  const std::size_t first = findings_.size() < count ? findings_.size() : 0;
  const std::size_t end = findings_.size() < count ? std::min(count, first + reviewed_at_once) : count;
  std::vector<std::vector<ReviewedImage>> datasets;
  for (std::size_t index = first; index < end; ++index) {
    const LibraryImage& image = library.images()[index];
    const ImageEdit& edit = library.image_edits.find(image.dataset, image.name);
    datasets.resize(image.dataset + 1);
    datasets.back().push_back({image.path, edit.cutout_of_reference(image.size.value_or(Size{1, 1}))});
  }
  std::erase_if(datasets, [](const auto& images) { return images.empty(); });
  reviewer_.append([engine = by_likeness ? &studio_.engine : nullptr, datasets = std::move(datasets),
                    first](const std::stop_token& stop) { return reviewed(datasets, first, engine, stop); },
                   [this, first, count, by_likeness](const std::vector<Finding>& findings) {
                     findings_.resize(first);
                     findings_.insert(findings_.end(), findings.begin(), findings.end());
                     if (findings.size() == count)
                       compared_ = by_likeness ? Compared::likeness : Compared::pixels;
                     go_on();
                     found_();
                   },
                   [this](const QString& problem) {
                     compared_ = Compared::likeness;
                     studio_.notices.post(
                         {"image review", Mood::warning, "The search for duplicates has failed. " + problem});
                     found_();
                   });
}

}  // namespace halftune
