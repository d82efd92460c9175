#include "ui/state/image_library.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "data/images/image.h"
#include "data/images/image_facts.h"
#include "run/output_folder.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* captions_topic = "captions";
constexpr std::size_t measured_at_once = 500;
constexpr std::size_t verified_at_once = 50;

struct SavedCaptions {
  Captions captions;
  QString first_problem;
};

SavedCaptions write_captions(const Captions& captions) {
  SavedCaptions saved;
  for (const auto& [file, caption] : captions) {
    try {
      // Undoing a first caption leaves no file behind. A link keeps pointing at its file.
      if (caption.empty() && !fs::is_symlink(file)) {
        fs::remove(file);
      } else {
        write_atomically(fs::weakly_canonical(file), caption + '\n');
      }
      saved.captions.emplace(file, caption);
    } catch (const std::exception& error) {
      if (saved.first_problem.isEmpty()) saved.first_problem = error.what();
    }
  }
  return saved;
}

void overlay(std::vector<LibraryImage>& images, const Captions& captions) {
  for (LibraryImage& image : images) {
    const auto edited = captions.find(image.caption_file.native());
    if (edited != captions.end()) image.caption = edited->second;
  }
}

bool same_listing(const LibraryImage& one, const LibraryImage& other) {
  const auto facts = [](const LibraryImage& image) {
    return std::tie(image.path.native(), image.dataset, image.modified, image.caption, image.problem,
                    image.table_caption, image.table_line, image.mask.native(), image.control.native(),
                    image.control_modified);
  };
  return facts(one) == facts(other);
}

// A header gives the size quickly, but only the whole file shows that it was cut short.
void measure_image(LibraryImage& image, bool whole) {
  try {
    if (whole) {
      image.content_hash = image_facts(image.path).content_hash;
    } else {
      image.size = image_size(image.path);
    }
  } catch (const std::exception& error) {
    image.size.reset();
    image.damage = error.what();
  }
}

}  // namespace

struct ImageLibrary::Listing {
  std::vector<LibraryImage> images;
  std::optional<ClipTokenizer> tokenizer;
  QString problem;
};

ImageLibrary::ImageLibrary(ProjectDocument& document, Edits& edits, Notices& notices)
    : image_edits(document, edits, notices), document_(document), edits_(edits), notices_(notices) {
  connect(&image_edits, &LibraryEdits::saved, this, &ImageLibrary::files_changed);
  connect(&document, &ProjectDocument::opened, this, [this] {
    folders_.reset();
    unsaved_.clear();
    notices_.withdraw(captions_topic);
  });
  connect(&document, &ProjectDocument::changed, this, &ImageLibrary::follow_settings);
  connect(&document, &ProjectDocument::medium_changed, this, &ImageLibrary::follow_settings);
}

std::size_t ImageLibrary::count_tokens(const std::string& caption) const {
  return tokenizer_->encode(caption).size();
}

ImageLibrary::Source ImageLibrary::source_of(const DatasetSettings& dataset, TaskKind task) {
  const ControlFolder references(dataset.references, !dataset.references.empty());
  return {dataset.path, dataset.masks, task == TaskKind::controlnet ? dataset.controls : references,
          dataset.encoding, is_generated(dataset)};
}

void ImageLibrary::follow_settings() {
  std::vector<Source> folders;
  for (const DatasetSettings& dataset : document_.settings().datasets) {
    if (document_.medium() == Medium::images)
      folders.push_back(source_of(dataset, document_.settings().task));
  }
  if (folders == folders_) return;
  Q_EMIT about_to_relist();
  folders_ = folders;
  images_.clear();
  reader_.cancel();
  listed_ = folders.empty();
  Q_EMIT relisted();
  relist();
}

ImageLibrary::Listing ImageLibrary::list_all(const Settings& settings,
                                             std::optional<ClipTokenizer> tokenizer) {
  Listing listing{.tokenizer = std::move(tokenizer)};
  for (std::size_t dataset = 0; dataset < settings.datasets.size(); ++dataset) {
    try {
      if (!listing.tokenizer) listing.tokenizer.emplace();
      // The check reports these.
      std::vector<std::string> warnings;
      const Source source = source_of(settings.datasets[dataset], settings.task);
      if (source.generated && !fs::exists(source.images)) continue;

      for (ListedImage& listed :
           list_images(source.images, warnings, source.masks, source.controls, source.encoding)) {
        if (is_foreign_image(listed.path, source.images, settings)) continue;
        std::error_code unknown;
        const auto modified = fs::last_write_time(listed.path, unknown);
        const auto control_modified =
            listed.control.empty() ? modified : fs::last_write_time(listed.control, unknown);
        listing.images.push_back({std::move(listed), dataset, modified, control_modified});
      }

    } catch (const std::exception& error) {
      listing.problem = error.what();
    }
  }
  return listing;
}

void ImageLibrary::relist() {
  if (!document_.is_open() || document_.medium() == Medium::text) return;
  image_edits.read_again();
  newer_than_listing_ = unsaved_;
  reader_.replace(
      [settings = document_.settings(), tokenizer = tokenizer_] { return list_all(settings, tokenizer); },
      [this](Listing listing) { take_listing(std::move(listing)); });
}

void ImageLibrary::take_listing(Listing listing) {
  overlay(listing.images, newer_than_listing_);
  tokenizer_ = listing.tokenizer;
  if (!listed_ || listing.problem != problem_ || !std::ranges::equal(listing.images, images_, same_listing)) {
    Q_EMIT about_to_relist();
    // An editor may just have handed in its text.
    overlay(listing.images, newer_than_listing_);
    images_ = std::move(listing.images);
    problem_ = listing.problem;
    const bool again = std::exchange(listed_, true);
    Q_EMIT relisted();
    if (again) Q_EMIT files_changed();
  }
  measure_next();
}

// First every header, and then every whole file.
void ImageLibrary::measure_next() {
  auto next = std::ranges::find_if(
      images_, [](const LibraryImage& image) { return !image.size && image.damage.empty(); });
  const bool whole = next == images_.end();
  if (whole) next = std::ranges::find_if_not(images_, &LibraryImage::verified);
  const auto first = static_cast<std::size_t>(next - images_.begin());
  const std::size_t count = std::min(whole ? verified_at_once : measured_at_once, images_.size() - first);
  if (count == 0) return;
  const auto part = std::span(images_).subspan(first, count);
  reader_.append(
      [whole, batch = std::vector(part.begin(), part.end())](const std::stop_token& stop) mutable {
        for (LibraryImage& image : batch) {
          if (!stop.stop_requested() && !image.verified()) measure_image(image, whole);
        }
        return std::move(batch);
      },
      [this, first](const std::vector<LibraryImage>& batch) {
        for (std::size_t index = 0; index < batch.size(); ++index) {
          images_[first + index].size = batch[index].size;
          images_[first + index].damage = batch[index].damage;
          images_[first + index].content_hash = batch[index].content_hash;
        }
        Q_EMIT measured();
        measure_next();
      });
}

std::int64_t ImageLibrary::set_captions(const QString& description, Captions captions,
                                        std::weak_ptr<CaptionStep>* series) {
  Captions before;
  for (const LibraryImage& image : images_) {
    const auto wanted = captions.find(image.caption_file.native());
    // A file that cannot be read may hold a caption, which undo could not bring back.
    if (wanted == captions.end() || !image.problem.empty()) continue;
    if (wanted->second != image.caption && wanted->second != image.written_caption()) {
      before.emplace(image.caption_file, image.caption);
    }
  }
  std::erase_if(captions, [&](const auto& entry) { return !before.contains(entry.first); });
  if (captions.empty()) return 0;
  const std::int64_t count = std::ssize(captions);
  QUndoStack& history = edits_.of_dataset;
  std::shared_ptr<CaptionStep> step = series != nullptr ? series->lock() : nullptr;
  if (step && !history.canRedo() && history.command(history.count() - 1) == step->command) {
    apply(before, captions);
    step->before.merge(before);
    step->after.merge(captions);
    return count;
  }
  step = std::make_shared<CaptionStep>(CaptionStep{std::move(before), std::move(captions)});
  Edits::push(
      history, description, [this, step] { apply(step->before, step->after); },
      [this, step] { apply(step->after, step->before); });
  step->command = history.command(history.count() - 1);
  if (series != nullptr) *series = step;
  return count;
}

void ImageLibrary::change_captions(const QString& description, const std::vector<const LibraryImage*>& images,
                                   const std::function<std::string(const std::string&)>& change,
                                   const std::function<void(std::int64_t changed)>& done) {
  Captions chosen;
  for (const LibraryImage* image : images) chosen.emplace(image->caption_file, image->caption_in_use());
  edits_.writer.append(
      [chosen = std::move(chosen), change] {
        std::unordered_map<std::string, std::pair<std::string, std::string>> before_and_after;
        for (const auto& [file, caption] : chosen) before_and_after[file] = {caption, change(caption)};
        return before_and_after;
      },
      [this, description, change, done](const auto& before_and_after) {
        Captions captions;
        for (const LibraryImage& image : images_) {
          const auto found = before_and_after.find(image.caption_file.native());
          if (found == before_and_after.end()) continue;
          const std::string& present = image.caption_in_use();
          // Another edit may have come in between.
          std::string changed = present == found->second.first ? found->second.second : change(present);
          if (changed != present) captions.emplace(found->first, std::move(changed));
        }
        done(set_captions(description, std::move(captions)));
      });
}

void ImageLibrary::discard_unsaved() {
  unsaved_.clear();
  notices_.withdraw(captions_topic);
  relist();
}

// Undo must not replace what another program has written since.
void ImageLibrary::apply(const Captions& from, const Captions& to) {
  for (LibraryImage& image : images_) {
    const std::string& file = image.caption_file.native();
    const auto expected = from.find(file);
    if (expected == from.end() || expected->second != image.caption) continue;
    image.caption = unsaved_[file] = newer_than_listing_[file] = to.at(file);
  }
  save_captions();
  Q_EMIT captions_changed();
}

void ImageLibrary::save() {
  save_captions();
  image_edits.save();
}

void ImageLibrary::save_captions() {
  if (unsaved_.empty()) return;
  edits_.writer.append(
      [captions = unsaved_] { return write_captions(captions); },
      [this](const SavedCaptions& saved) {
        std::erase_if(unsaved_, [&](const auto& entry) {
          const auto written = saved.captions.find(entry.first);
          return written != saved.captions.end() && written->second == entry.second;
        });
        Q_EMIT files_changed();
        // A second caption file may now apply.
        if (std::ranges::any_of(saved.captions, [](const auto& entry) { return entry.second.empty(); }))
          relist();
        if (saved.first_problem.isEmpty()) return notices_.withdraw(captions_topic);
        notices_.post({.topic = captions_topic,
                       .text = "Your captions are kept here, but are not saved yet. " + saved.first_problem,
                       .ways_forward = {{"Try again", [this] { save(); }},
                                        {"Discard them", [this] { discard_unsaved(); }}}});
      });
}

}  // namespace halftune
