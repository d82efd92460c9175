#include "ui/common/theme.h"

#include <QApplication>
#include <QFile>
#include <QFont>
#include <QFontDatabase>
#include <QIconEngine>
#include <QPainter>
#include <QPalette>
#include <QPixmap>
#include <QPixmapCache>
#include <QSvgRenderer>

#include "ui/common/text.h"

namespace halftune {
namespace {

Theme applied_theme = Theme::dark;

QPalette themed_palette() {
  const Colours& theme = colours();
  QPalette palette(theme.card, theme.window);
  for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText,
                          QPalette::HighlightedText}) {
    palette.setColor(role, theme.text);
    palette.setColor(QPalette::Disabled, role, theme.disabled);
  }
  palette.setColor(QPalette::Base, theme.card);
  palette.setColor(QPalette::AlternateBase, theme.hover);
  palette.setColor(QPalette::ToolTipBase, theme.card);
  palette.setColor(QPalette::PlaceholderText, theme.muted);
  palette.setColor(QPalette::Highlight, theme.selection);
  palette.setColor(QPalette::Link, theme.accent);
  return palette;
}

QString themed_style_sheet() {
  QString sheet = to_qt(read_file(resource_path("studio/style.qss")));
  for (const auto& [name, role] : {std::pair{"@window", &Colours::window},
                                   {"@rail", &Colours::rail},
                                   {"@card", &Colours::card},
                                   {"@field", &Colours::field},
                                   {"@border", &Colours::border},
                                   {"@hover", &Colours::hover},
                                   {"@selection", &Colours::selection},
                                   {"@text", &Colours::text},
                                   {"@muted", &Colours::muted},
                                   {"@disabled", &Colours::disabled},
                                   {"@accent", &Colours::accent},
                                   {"@on_accent", &Colours::on_accent},
                                   {"@good", &Colours::good},
                                   {"@warning", &Colours::warning},
                                   {"@error", &Colours::error}}) {
    sheet.replace(name, (colours().*role).name());
  }
  return sheet.replace("@folder", to_qt(resource_path("studio")));
}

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

void apply_theme(Theme theme) {
  applied_theme = theme;
  if (qApp->styleSheet().isEmpty()) {
    QApplication::setStyle("Fusion");
    QFontDatabase::addApplicationFont(to_qt(resource_path("Inter-Regular.otf")));
    QFont font("Inter");
    font.setPixelSize(13);
    QApplication::setFont(font);
  }
  QApplication::setPalette(themed_palette());
  qApp->setStyleSheet(themed_style_sheet());
}

Theme current_theme() { return applied_theme; }

const Colours& colours() {
  static const Colours dark{.window = 0x181a1f,
                            .rail = 0x121317,
                            .card = 0x20232a,
                            .field = 0x16181c,
                            .border = 0x343843,
                            .hover = 0x2a2e37,
                            .selection = 0x303d63,
                            .text = 0xe4e6eb,
                            .muted = 0x9aa2b1,
                            .disabled = 0x626977,
                            .accent = 0x86a3ff,
                            .on_accent = 0x0f1426,
                            .good = 0x5fd0a0,
                            .warning = 0xf0bd62,
                            .error = 0xff8a80,
                            .trained = 0x1d5240,
                            .curves = {0x86a3ff, 0xf0bd62, 0x5fd0a0, 0xf28fb9, 0xb99aff, 0x62cfe8}};
  static const Colours light{.window = 0xf3f4f7,
                             .rail = 0xe8eaef,
                             .card = 0xffffff,
                             .field = 0xf9fafb,
                             .border = 0xd5d9e1,
                             .hover = 0xeef0f5,
                             .selection = 0xd3ddfb,
                             .text = 0x1d2129,
                             .muted = 0x5d6676,
                             .disabled = 0xa2a9b5,
                             .accent = 0x3b5bd6,
                             .on_accent = 0xffffff,
                             .good = 0x137a52,
                             .warning = 0x9a6400,
                             .error = 0xc2362b,
                             .trained = 0xbdeed3,
                             .curves = {0x3b5bd6, 0xcf8500, 0x17935f, 0xcc3d7e, 0x7d4fd8, 0x0f8aa6}};
  return applied_theme == Theme::dark ? dark : light;
}

QIcon themed_icon(const QString& name, ColourRole role) { return QIcon(new TintedIcon(name, role)); }

}  // namespace halftune
