#include <QFile>
#include <QIconEngine>
#include <QPainter>
#include <QPixmap>
#include <QPixmapCache>
#include <QSvgRenderer>

#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

class TintedIcon final : public QIconEngine {
 public:
  TintedIcon(QString name, ColourRole role) : name_(std::move(name)), role_(role) {}

  QIconEngine* clone() const override { return new TintedIcon(name_, role_); }

  void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State state) override {
    painter->drawPixmap(rect, pixmap(rect.size() * painter->device()->devicePixelRatio(), mode, state));
  }

  QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State /*state*/) override {
    const QString colour = (mode == QIcon::Disabled ? colours().disabled : colours().*role_).name();
    const QString key = QString("%1 %2 %3 %4").arg(name_, colour).arg(size.width()).arg(size.height());
    QPixmap drawn;
    if (QPixmapCache::find(key, &drawn)) return drawn;
    drawn = QPixmap(size);
    drawn.fill(Qt::transparent);
    QFile file(to_qt(resource_path("icons")) + '/' + name_ + ".svg");
    if (!file.open(QFile::ReadOnly)) return drawn;
    {
      // Any spare width is the gap before a text.
      QPainter painter(&drawn);
      QSvgRenderer(file.readAll().replace("currentColor", colour.toLatin1()))
          .render(&painter, QRectF(0, 0, size.height(), size.height()));
    }
    QPixmapCache::insert(key, drawn);
    return drawn;
  }

 private:
  QString name_;
  ColourRole role_;
};

}  // namespace

QIcon themed_icon(const QString& name, ColourRole role) { return QIcon(new TintedIcon(name, role)); }

}  // namespace halftune
