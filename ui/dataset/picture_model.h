#pragma once

#include <QAbstractListModel>
#include <QRectF>
#include <QStringList>
#include <map>
#include <set>
#include <unordered_set>

#include "ui/dataset/picture_losses.h"
#include "ui/state/studio.h"

namespace halftune {

enum class ControlKind { none, edges, file };

// What training will make of a picture.
struct PictureNotes {
  std::optional<Size> bucket;
  QRectF crop{0, 0, 1, 1};  // in fractions of the picture
  bool excluded = false;
  bool held_out = false;
  bool class_picture = false;
  ControlKind control = ControlKind::none;
  std::int64_t repeats = 1;
  std::optional<SourceLoss> loss;
  QStringList warnings;
};

enum class PictureFilter {
  all,
  uncaptioned,
  with_warnings,
  excluded,
  held_out,
  hard_to_learn,
  by_loss,
  subject,
  class_pictures
};

// The library's pictures that pass a filter. An edit never makes one vanish while it is being worked on.
class PictureModel final : public QAbstractListModel {
 public:
  PictureModel(Studio& studio, QObject* parent);

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;

  const LibraryPicture& picture(int row) const { return studio_.library.pictures().at(shown_.at(row)); }
  PictureNotes notes(const LibraryPicture& picture) const;
  std::string training_caption(const LibraryPicture& picture) const;
  std::int64_t tokens(const LibraryPicture& picture) const;
  // "Trains on: ...", or why it does not.
  QString use_text(const LibraryPicture& picture) const;
  bool is_excluded(const LibraryPicture& picture) const;
  bool is_hard_to_learn(const LibraryPicture& picture) const;
  bool is_class_picture(const LibraryPicture& picture) const { return dataset_of(picture).prior; }
  // Whether it trains, and has no caption of its own. A class picture needs only its class's prompt.
  bool needs_caption(const LibraryPicture& picture) const;

  bool has_losses() const { return !losses_.empty(); }
  bool goes_by_loss() const {
    return kind_ == PictureFilter::hard_to_learn || kind_ == PictureFilter::by_loss;
  }

  void filter(PictureFilter kind, const QString& words);
  void set_excluded(const std::vector<int>& rows, bool excluded);

 private:
  const DatasetSettings& dataset_of(const LibraryPicture& picture) const;
  ControlKind control_of(const LibraryPicture& picture) const;
  QStringList file_warnings(const LibraryPicture& picture) const;
  bool passes(const LibraryPicture& picture) const;
  void choose_shown();
  void follow_settings();
  void follow_losses();
  void find_copies();
  void announce_change();

  Studio& studio_;
  std::vector<std::size_t> shown_;
  PictureFilter kind_ = PictureFilter::all;
  QStringList words_;
  std::vector<std::vector<Size>> buckets_;  // by dataset
  PictureLosses losses_;
  std::unordered_set<std::string> held_out_;
  // The names of the pictures that train, by dataset and content.
  std::map<std::pair<std::size_t, std::string>, std::vector<std::string>> copies_;
  std::set<std::pair<std::size_t, std::string>> excluded_;
  std::map<std::string, std::string> check_warnings_;  // by the file that they begin with
};

}  // namespace halftune
