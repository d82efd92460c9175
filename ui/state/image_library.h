#pragma once

#include <unordered_map>

#include "data/images/geometry.h"
#include "data/images/image_list.h"
#include "text/clip_tokenizer.h"
#include "ui/state/image_library_edits.h"
#include "ui/state/project_document.h"

namespace halftune {

struct LibraryImage : ListedImage {
  std::size_t dataset = 0;
  fs::file_time_type modified;
  fs::file_time_type control_modified;
  std::optional<Size> size;  // unset until measured
  std::string damage;        // why it cannot be read
  std::string content_hash;  // empty until all of it has been read

  bool verified() const { return !content_hash.empty() || !damage.empty(); }
};

// Whether a run fills it with regularization images. Until then, its folder need not exist.
inline bool is_generated(const DatasetSettings& dataset) { return dataset.prior && dataset.generate > 0; }

// By caption file, which images of one name share.
using Captions = std::unordered_map<std::string, std::string>;

// The open project's images, excluded ones too, and their captions. A caption that cannot be saved is kept.
// A text project has none, and its folders are not searched.
class ImageLibrary final : public QObject {
  Q_OBJECT

 public:
  ImageLibrary(ProjectDocument& document, Edits& edits, Notices& notices);

  const std::vector<LibraryImage>& images() const { return images_; }
  bool listed() const { return listed_; }
  const QString& problem() const { return problem_; }
  std::size_t count_tokens(const std::string& caption) const;

  // Looks at the folders again.
  void relist();
  // Whether every image has been read to its end.
  bool verified() const { return listed_ && std::ranges::all_of(images_, &LibraryImage::verified); }

  // Captions before and after. Calls that share one are undone together, if no other edit came between them.
  struct CaptionStep {
    Captions before;
    Captions after;
    const QUndoCommand* command = nullptr;
  };

  // One step in the undo history. Returns how many captions it changed.
  std::int64_t set_captions(const QString& description, Captions captions,
                            std::weak_ptr<CaptionStep>* series = nullptr);
  // The same for many captions, worked out in the background. `change` also gets a table's or a folder's
  // caption.
  void change_captions(const QString& description, const std::vector<const LibraryImage*>& images,
                       const std::function<std::string(const std::string&)>& change,
                       const std::function<void(std::int64_t changed)>& done);
  void save();
  bool has_unsaved_edits() const { return !unsaved_.empty() || image_edits.has_unsaved_edits(); }

  LibraryEdits image_edits;

 Q_SIGNALS:
  void about_to_relist();
  void relisted();
  void measured();
  void captions_changed();
  // Whatever a check of the project reads from the disk may differ now.
  void files_changed();

 private:
  struct Listing;
  struct Source {
    fs::path images;
    fs::path masks;
    ControlFolder controls;
    std::string encoding;
    bool generated = false;

    bool operator==(const Source&) const = default;
  };

  static Source source_of(const DatasetSettings& dataset, TaskKind task);
  static Listing list_all(const Settings& settings, std::optional<ClipTokenizer> tokenizer);
  void follow_settings();
  void take_listing(Listing listing);
  void measure_next();
  void apply(const Captions& from, const Captions& to);
  void save_captions();
  void discard_unsaved();

  ProjectDocument& document_;
  Edits& edits_;
  Notices& notices_;
  std::optional<std::vector<Source>> folders_;
  std::vector<LibraryImage> images_;
  std::optional<ClipTokenizer> tokenizer_;
  QString problem_;
  bool listed_ = false;
  Captions unsaved_;
  Captions newer_than_listing_;
  Background reader_;
};

}  // namespace halftune
