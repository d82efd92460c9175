#pragma once

#include "data/images/edits_file.h"
#include "ui/state/project_document.h"

namespace halftune {

// The rotations, crops and masks of the open project's images. One that cannot be saved is kept.
class LibraryEdits final : public QObject {
  Q_OBJECT

 public:
  struct Change {
    std::size_t dataset = 0;
    std::string name;
    ImageEdit edit;
  };

  LibraryEdits(ProjectDocument& document, Edits& edits, Notices& notices);

  // As it is stored, whether or not it suits the image that now has that name.
  const ImageEdit& find(std::size_t dataset, const std::string& name) const;
  // False until the dataset's file has been read.
  bool is_editable(std::size_t dataset) const;
  // Why a file cannot be read, or empty.
  QString problem() const;

  // One step in the undo history.
  void change(const QString& description, std::vector<Change> changes);
  void read_again();
  void save();
  bool has_unsaved_edits() const { return !unsaved_.empty(); }

 Q_SIGNALS:
  void changed();
  void saved();

 private:
  using ByFile = std::map<std::string, ImageEdits>;
  struct File {
    ImageEdits edits;
    bool is_read = false;
    QString problem;
  };

  const File* file_of(std::size_t dataset) const;
  fs::path file_to_write(std::size_t dataset);
  void follow_settings();
  void read(const fs::path& path);
  void apply(const ByFile& changes);
  void discard_unsaved();

  ProjectDocument& document_;
  Edits& edits_;
  Notices& notices_;
  std::map<std::string, File> files_;
  ByFile unsaved_;
};

}  // namespace halftune
