#include <QDir>
#include <QDropEvent>
#include <QEvent>
#include <QList>
#include <QMimeData>
#include <QObject>
#include <QStyle>
#include <QUrl>
#include <algorithm>

#include "ui/common/dialogs.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

class DropFilter final : public QObject {
 public:
  DropFilter(QWidget* widget, std::function<void(const fs::path&)> take)
      : QObject(widget), widget_(widget), take_(std::move(take)) {}

 private:
  bool eventFilter(QObject* /*watched*/, QEvent* event) override {
    if (event->type() == QEvent::DragLeave) light_up(false);
    if (event->type() != QEvent::DragEnter && event->type() != QEvent::Drop) return false;
    auto* drop = static_cast<QDropEvent*>(event);
    const QList<QUrl> urls = drop->mimeData()->urls();
    if (urls.isEmpty() || !std::ranges::all_of(urls, &QUrl::isLocalFile)) return false;
    // A file manager would delete what it thinks has been moved.
    drop->setDropAction(Qt::CopyAction);
    drop->accept();
    light_up(event->type() == QEvent::DragEnter);
    if (event->type() != QEvent::Drop) return true;
    for (const QUrl& url : urls) take_(to_path(QDir::cleanPath(url.toLocalFile())));
    return true;
  }

  void light_up(bool lit) {
    widget_->setProperty("dropping", lit);
    widget_->style()->polish(widget_);
    widget_->update();
  }

  QWidget* widget_;
  std::function<void(const fs::path&)> take_;
};

}  // namespace

void accept_drops(QWidget* widget, std::function<void(const fs::path&)> take) {
  widget->setAcceptDrops(true);
  widget->installEventFilter(new DropFilter(widget, std::move(take)));
}

}  // namespace halftune
