#include "ui/common/text.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {

QStringList ImageNotes::warning_texts() const {
  QStringList texts;
  for (const ImageWarning& warning : warnings) texts << warning.text;
  return texts;
}

const ImageEdit& ImageListModel::edit_of(const LibraryImage& image) const {
  static const ImageEdit none;
  const ImageEdit& stored = studio_.library.image_edits.find(image.dataset, image.name);
  return !image.size || stored.suits(*image.size) ? stored : none;
}

bool ImageListModel::is_editable(const LibraryImage& image) const {
  return image.size && studio_.library.image_edits.is_editable(image.dataset);
}

std::optional<Size> ImageListModel::bucket_for(const LibraryImage& image, Size cutout) const {
  if (image.dataset >= buckets_.size() || buckets_[image.dataset].empty()) return std::nullopt;
  return nearest_bucket(buckets_[image.dataset], cutout);
}

void ImageListModel::warn_of_files(const LibraryImage& image, ImageNotes& notes) const {
  const auto reported = [this](const fs::path& file) {
    const auto found = check_warnings_.find(file.native());
    return found == check_warnings_.end() ? QString() : to_qt(found->second);
  };
  const auto warn = [&](const QString& badge, const QString& text, Flaw flaw = Flaw::other) {
    if (!text.isEmpty()) notes.warnings.push_back({flaw, badge, text});
  };
  QString own = reported(image.path);
  if (own.isEmpty()) own = to_qt(image.damage);
  if (!own.isEmpty()) own = capitalised(own.remove(to_qt(image.path) + ": "));
  image.damage.empty() ? warn("Not used", own) : warn("Damaged", own, Flaw::damaged);
  warn("Bad caption", to_qt(image.problem));
  if (!image.mask.empty()) {
    warn("Bad mask", reported(image.mask));
  } else if (!dataset_of(image).masks.empty() && !notes.masked) {
    warn("No mask", "It has no mask.");
  }
  if (notes.control == ControlKind::none && image.control.empty()) return;
  const QString partner = notes.control == ControlKind::reference ? "reference" : "control";
  if (!image.control.empty()) {
    warn("Bad " + partner, reported(image.control).replace(to_qt(image.control) + ':', "Its " + partner));
  } else if (notes.control != ControlKind::edges) {
    warn("No " + partner, "It has no " + partner + " image, and does not train.");
  }
}

void ImageListModel::warn_of_content(const LibraryImage& image, ImageNotes& notes) const {
  const std::vector<LibraryImage>& all = studio_.library.images();
  const auto index = static_cast<std::size_t>(&image - all.data());
  if (index < originals_.size() && originals_[index]) {
    const LibraryImage& original = all[*originals_[index]];
    const QString degree = original.content_hash == image.content_hash ? "It is the" : "It is nearly the";
    notes.warnings.push_back(
        {Flaw::duplicate, "Duplicate", degree + " same image as " + to_qt(original.name) + ". Exclude one."});
  }
  if (review_.is_blurred(index))
    notes.warnings.push_back(
        {Flaw::blurred, "Blurred",
         "It is blurred, which the model would learn. Exclude it, unless that is the style."});
  if (!image.size) return;
  if (!studio_.library.image_edits.find(image.dataset, image.name).suits(*image.size))
    notes.warnings.push_back(
        {Flaw::other, "Replaced", "Its shape has changed since it was edited, so it trains unedited."});
  if (!notes.bucket) return;
  const Size size = notes.cutout.size_from(*image.size);
  if (is_much_enlarged(size, *notes.bucket)) {
    notes.warnings.push_back(
        {Flaw::too_small, "Too small",
         notes.cutout.area ? "The crop is small, and enlarging will blur it. Keep more of the image."
                           : "It is small, and enlarging will blur it. Use a larger copy, or exclude it."});
  }
  if (is_heavily_cropped(size, *notes.bucket)) {
    notes.warnings.push_back({Flaw::cut_off, "Cut off",
                              QString("The crop cuts off %1% of it. See that the subject is inside.")
                                  .arg(percent_cut_off(size, *notes.bucket))});
  }
}

ImageNotes ImageListModel::notes(const LibraryImage& image) const {
  const ImageEdit& edited = edit_of(image);
  ImageNotes notes{.cutout = edited.cutout,
                   .masked = !image.mask.empty() || !edited.strokes.empty(),
                   .excluded = is_excluded(image),
                   .held_out = held_out_.contains(image.path.native()),
                   .regularization_image = is_regularization_image(image),
                   .control = control_of(image),
                   .repeats = dataset_of(image).repeats.value_or(image.repeats),
                   .loss = losses_.find(image.path)};
  if (image.size) notes.bucket = bucket_for(image, notes.cutout.size_from(*image.size));
  warn_of_files(image, notes);
  warn_of_content(image, notes);
  if (needs_caption(image) && image.folder_caption.empty())
    notes.warnings.push_back({Flaw::no_caption, {}, "It has no caption. " + caption_advice()});
  return notes;
}

}  // namespace halftune
