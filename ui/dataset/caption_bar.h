#pragma once

#include <QFrame>
#include <QProgressBar>

#include "run/captioning.h"
#include "run/worker.h"
#include "ui/common/widgets.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {

// Blocks, as Engine::caption does.
using Captioner = std::function<void(const std::vector<ImageToCaption>&, Channel&, const TakeCaption&)>;

// Captions images while the page stays in use, and tells how that goes. Each caption is saved as it arrives.
class CaptionBar final : public QFrame {
 public:
  CaptionBar(Studio& studio, const ImageListModel& images);

  // A caption that is edited meanwhile is left as it then is. Damaged images are named.
  void start(const std::vector<const LibraryImage*>& images, Captioner captioner);
  bool is_busy() const { return worker_ != nullptr; }

 private:
  struct Wanted {
    ImageToCaption image;
    std::string name;
    std::string caption_file;
    std::string before;  // what that held
    std::optional<std::string> written;
    bool is_done = false;
  };

  void go_on();
  void stop();
  void forget();
  void undo();
  void take_news();
  void take_captions();
  void show_progress(const ProgressEvent& progress);
  void show_outcome(const QString& problem = {});
  Captions present_captions() const;

  Studio& studio_;
  const ImageListModel& images_;
  Captioner captioner_;
  std::vector<Wanted> wanted_;
  std::vector<std::size_t> asked_;  // the places in `wanted_` of those that the worker has
  std::vector<std::string> damaged_;
  std::weak_ptr<ImageLibrary::CaptionStep> step_;
  QLabel* status_ = paragraph();
  QProgressBar* progress_ = new QProgressBar;
  QPushButton* stop_or_continue_ = button({}, {}, [this] { is_busy() ? stop() : go_on(); });
  QPushButton* undo_ = button("Undo the captions", {}, [this] { undo(); });
  QPushButton* close_ = icon_button("Close the report", "x-lg", [this] { forget(); });
  QTimer poll_;
  Mailbox<CaptionedImage> arrived_;
  std::unique_ptr<Worker> worker_;
};

// `selected` are rows. With `means_selection`, the user has asked for just those.
void open_caption_dialog(Studio& studio, const ImageListModel& images, const std::vector<int>& selected,
                         bool means_selection, CaptionBar& bar);

}  // namespace halftune
