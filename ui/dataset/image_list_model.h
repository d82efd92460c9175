#pragma once

#include <QAbstractListModel>
#include <QRectF>
#include <QStringList>
#include <map>
#include <set>
#include <unordered_set>

#include "ui/dataset/image_losses.h"
#include "ui/state/studio.h"

namespace halftune {

enum class ControlKind { none, edges, file, reference };

// What training will make of an image.
struct ImageNotes {
  std::optional<Size> bucket;
  QRectF crop{0, 0, 1, 1};  // in fractions of the image
  bool excluded = false;
  bool held_out = false;
  bool regularization_image = false;
  ControlKind control = ControlKind::none;
  std::int64_t repeats = 1;
  std::optional<SourceLoss> loss;
  QStringList warnings;
};

enum class ImageFilter {
  all,
  uncaptioned,
  with_warnings,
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

 private:
  const DatasetSettings& dataset_of(const LibraryImage& image) const;
  ControlKind control_of(const LibraryImage& image) const;
  QStringList file_warnings(const LibraryImage& image) const;
  bool passes(const LibraryImage& image) const;
  void choose_shown();
  void follow_settings();
  void follow_losses();
  void find_copies();
  void announce_change();

  Studio& studio_;
  std::vector<std::size_t> shown_;
  ImageFilter kind_ = ImageFilter::all;
  QStringList words_;
  std::vector<std::vector<Size>> buckets_;  // by dataset
  ImageLosses losses_;
  std::unordered_set<std::string> held_out_;
  // The names of the images that train, by dataset and content.
  std::map<std::pair<std::size_t, std::string>, std::vector<std::string>> copies_;
  std::set<std::pair<std::size_t, std::string>> excluded_;
  std::map<std::string, std::string> check_warnings_;  // by the file that they begin with
};

// Offers to caption the images that have none.
void open_fill_dialog(Studio& studio, const ImageListModel& images, QWidget* parent);

}  // namespace halftune
