#include "ui/window/manual.h"

#include <QDesktopServices>
#include <QDialog>
#include <QPointer>
#include <QRegularExpression>
#include <QShortcut>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTextTable>

#include "base/process.h"
#include "ui/common/dialogs.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int manual_width = 900;
constexpr int widest_image = manual_width - 120;

fs::path manual_page(const std::string& name) { return installation_folder() / "share/doc/halftune" / name; }

// As GitHub makes it from a heading.
QString anchor_of(const QString& heading) {
  static const QRegularExpression marks(R"([^\w -])");
  return heading.toLower().remove(marks).replace(' ', '-');
}

void space_out(QTextDocument& document) {
  for (QTextBlock block = document.begin(); block.isValid(); block = block.next()) {
    QTextCursor cursor(block);
    if (QTextTable* table = cursor.currentTable()) {
      if (block.position() != table->firstPosition()) continue;
      QTextTableFormat format = table->format();
      format.setCellPadding(5);
      format.setBorderCollapse(true);
      format.setBorder(1);
      format.setBorderStyle(QTextFrameFormat::BorderStyle_Solid);
      format.setBorderBrush(colours().border);
      format.setBottomMargin(10);
      table->setFormat(format);
      continue;
    }
    QTextBlockFormat format = block.blockFormat();
    if (format.headingLevel() > 0) {
      format.setTopMargin(18);
      format.setBottomMargin(6);
    }
    if (format.hasProperty(QTextFormat::BlockCodeFence)) format.setBackground(colours().hover);
    cursor.setBlockFormat(format);
  }
}

class ManualText final : public QTextBrowser {
 public:
  ManualText() {
    setAccessibleName("Manual");
    setOpenLinks(false);
    setFrameShape(QFrame::NoFrame);
    document()->setDocumentMargin(24);
    connect(this, &QTextBrowser::anchorClicked, this,
            [this](const QUrl& link) { follow(source().resolved(link)); });
    connect(this, &QTextBrowser::sourceChanged, this, [this] {
      QTextCursor edit(document());
      edit.beginEditBlock();
      space_out(*document());
      edit.endEditBlock();
    });
  }

  void follow(const QUrl& link) {
    if (!link.isLocalFile() || !link.path().endsWith(".md")) return void(QDesktopServices::openUrl(link));
    setSource(link.adjusted(QUrl::RemoveFragment), QTextDocument::MarkdownResource);
    for (QTextBlock block = document()->begin(); link.hasFragment() && block.isValid();
         block = block.next()) {
      if (block.blockFormat().headingLevel() == 0 || anchor_of(block.text()) != link.fragment()) continue;
      // From below, so that it ends up at the top.
      moveCursor(QTextCursor::End);
      return setTextCursor(QTextCursor(block));
    }
  }

  void find_next(const QString& words) {
    if (find(words)) return;
    moveCursor(QTextCursor::Start);
    find(words);
  }

 private:
  QVariant loadResource(int type, const QUrl& name) override {
    if (type != QTextDocument::ImageResource) return QTextBrowser::loadResource(type, name);
    QImage image(source().resolved(name).toLocalFile());
    const double ratio = devicePixelRatio();
    const int width = std::min(image.width(), widest_image);
    image = image.scaledToWidth(static_cast<int>(width * ratio), Qt::SmoothTransformation);
    image.setDevicePixelRatio(ratio);
    return image;
  }
};

class ManualWindow final : public QDialog {
 public:
  explicit ManualWindow(QWidget* parent) : QDialog(parent) {
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle("Halftune's manual");
    QPushButton* back = icon_button("Back", "arrow-left", [this] { text_->backward(); });
    QPushButton* contents =
        button("Contents", "list-ul", [this] { show_page(manual_page("README.md"), "manual"); });
    QLineEdit* words = search_field("Find on this page");
    for (QPushButton* plain : {back, contents}) plain->setAutoDefault(false);
    back->setEnabled(false);
    back->setShortcut(QKeySequence::Back);
    connect(text_, &QTextBrowser::backwardAvailable, back, &QWidget::setEnabled);
    connect(words, &QLineEdit::returnPressed, this, [this, words] { text_->find_next(words->text()); });
    new QShortcut(QKeySequence::Find, this, [words] { words->setFocus(Qt::ShortcutFocusReason); });
    setLayout(
        column({padded(row({back, contents, free_space, with_width(words, 260)}), gap), {text_, 1}}, 0));
    resize(manual_width, parent->height() - 40);
  }

  void show_page(const fs::path& page, const QString& anchor = {}) {
    QUrl link = QUrl::fromLocalFile(to_qt(page));
    if (!anchor.isEmpty()) link.setFragment(anchor);
    show();
    raise();
    activateWindow();
    text_->setFocus();
    text_->follow(link);
  }

 private:
  ManualText* text_ = new ManualText;
};

}  // namespace

void fill_help_menu(QMenu* menu, QWidget* window) {
  const auto manual = std::make_shared<QPointer<ManualWindow>>();
  const auto add = [=](const QString& title, const std::string& name, const QString& anchor = {}) {
    return menu->addAction(title, [=] {
      const fs::path page = manual_page(name);
      if (std::error_code absent; !fs::exists(page, absent))
        return ask(window, "The manual is not installed", readable_path(page) + " is missing.",
                   {{"Close", {}}});
      if (manual->isNull()) *manual = new ManualWindow(window);
      (*manual)->show_page(page, anchor);
    });
  };
  add("&Manual", "README.md", "manual")->setShortcut(QKeySequence::HelpContents);
  menu->addSeparator();
  add("Your &first LoRA", "docs/first-lora.md");
  add("Train a &language model", "docs/language-models.md");
  add("Get a &better result", "docs/better-results.md");
  add("Every &setting", "docs/settings.md");
  add("When something goes &wrong", "docs/troubleshooting.md");
}

}  // namespace halftune
