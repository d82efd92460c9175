#pragma once

#include <QAbstractListModel>
#include <QStringList>
#include <map>
#include <set>
#include <unordered_set>

#include "ui/dataset/image_losses.h"
#include "ui/dataset/image_review.h"
#include "ui/state/studio.h"

namespace halftune {

enum class ControlKind { none, edges, file, reference };

enum class Flaw { damaged, duplicate, blurred, too_small, cut_off, no_caption, other };

struct ImageWarning {
  Flaw flaw;
  QString badge;  // a word or two; may be empty
  QString text;
};

// What training will make of an image.
struct ImageNotes {
  std::optional<Size> bucket;
  Cutout cutout;
  bool masked = false;
  bool excluded = false;
  bool held_out = false;
  bool regularization_image = false;
  ControlKind control = ControlKind::none;
  std::int64_t repeats = 1;
  std::optional<SourceLoss> loss;
  std::vector<ImageWarning> warnings;

  QStringList warning_texts() const;
};

enum class ImageFilter {
  all,
  uncaptioned,
  with_warnings,
  duplicates,
  blurred,
  too_small,
  damaged,
  edited,
  excluded,
  held_out,
  hard_to_learn,
  by_loss,
  subject,
  regularization_images
};

// The library's images that pass a filter. An edit never makes one vanish while it is being worked on.
class ImageListModel final : public QAbstractListModel {
 public:
  ImageListModel(Studio& studio, QObject* parent);

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;

  const LibraryImage& image(int row) const { return studio_.library.images().at(shown_.at(row)); }
  ImageNotes notes(const LibraryImage& image) const;
  const DatasetSettings& dataset_of(const LibraryImage& image) const;
  // Unset until the model's resolution is known.
  std::optional<Size> bucket_for(const LibraryImage& image, Size cutout) const;
  // No edit, if the one that is stored does not suit it.
  const ImageEdit& edit_of(const LibraryImage& image) const;
  bool is_editable(const LibraryImage& image) const;
  std::string training_caption(const LibraryImage& image) const;
  std::optional<std::int64_t> tokens(const LibraryImage& image) const;
  QString caption_advice() const;
  // "Trains on: ...", or why it does not.
  QString use_text(const LibraryImage& image) const;
  bool is_excluded(const LibraryImage& image) const;
  bool is_hard_to_learn(const LibraryImage& image) const;
  bool is_regularization_image(const LibraryImage& image) const { return dataset_of(image).prior; }
  // Whether it trains, and has no caption of its own. A regularization image needs only its class's prompt.
  bool needs_caption(const LibraryImage& image) const;

  bool has_losses() const { return !losses_.empty(); }
  bool goes_by_loss() const { return kind_ == ImageFilter::hard_to_learn || kind_ == ImageFilter::by_loss; }

  void filter(ImageFilter kind, const QString& words);
  void set_excluded(const std::vector<int>& rows, bool excluded);
  // Gives `change` each one's edit, in its own pixels. One step in the undo history.
  void edit(const QString& description, const std::vector<int>& rows,
            const std::function<void(ImageEdit&)>& change);

  // Looks for duplicates and blur only while somebody may see them.
  void set_in_view(bool in_view) { review_.set_wanted(in_view); }
  bool is_reviewing() const { return review_.under_way(); }

 private:
  ControlKind control_of(const LibraryImage& image) const;
  void warn_of_files(const LibraryImage& image, ImageNotes& notes) const;
  void warn_of_content(const LibraryImage& image, ImageNotes& notes) const;
  bool passes(const LibraryImage& image) const;
  void choose_shown();
  void follow_settings();
  void follow_losses();
  void follow_findings();
  void find_copies();
  void announce_change();

  Studio& studio_;
  std::vector<std::size_t> shown_;
  ImageFilter kind_ = ImageFilter::all;
  QStringList words_;
  std::vector<std::vector<Size>> buckets_;  // by dataset
  QTimer findings_delay_;
  ImageLosses losses_;
  std::unordered_set<std::string> held_out_;
  ImageReview review_;
  std::vector<std::optional<std::size_t>> originals_;  // for each image of the library that is a duplicate
  std::set<std::pair<std::size_t, std::string>> excluded_;
  std::map<std::string, std::string> check_warnings_;  // by the file that they begin with
};

}  // namespace halftune
