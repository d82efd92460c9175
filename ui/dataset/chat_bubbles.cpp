#include <QAbstractTextDocumentLayout>
#include <QPainter>
#include <QScrollBar>
#include <QTextCursor>
#include <QTextFrame>

#include "ui/common/text.h"
#include "ui/dataset/example_views.h"

namespace halftune {
namespace {

constexpr int bubble_padding = 9;
constexpr int side_property = QTextFormat::UserProperty;
constexpr int width_property = QTextFormat::UserProperty + 1;

}  // namespace

ChatBubbles::ChatBubbles() {
  setAccessibleName("Conversation");
  setReadOnly(true);
  setTabChangesFocus(true);
  setUndoRedoEnabled(false);
  setFrameShape(NoFrame);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  // The bubbles' widths follow that of the view, which must not follow them in turn.
  setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  document()->setDocumentMargin(2);
  set_look(this, "reading");
}

void ChatBubbles::show_example(const CheckedText& example) {
  clear();
  QTextCursor end(document());
  end.beginEditBlock();
  QTextCharFormat title_format;
  title_format.setForeground(colours().muted);
  title_format.setProperty(QTextFormat::FontPixelSize, 12);
  QTextCharFormat only_read;
  only_read.setForeground(colours().text);
  for (const Bubble& bubble : bubbles_of(example)) {
    QTextBlockFormat title;
    title.setAlignment(bubble.is_question ? Qt::AlignRight : Qt::AlignLeft);
    title.setTopMargin(end.atStart() ? 0 : large_gap);
    title.setBottomMargin(3);
    end.setBlockFormat(title);
    end.insertText(bubble.title, title_format);
    QString text;
    for (const TextRun& run : bubble.runs) text += run.text;
    QTextFrameFormat frame;
    frame.setPadding(bubble_padding);
    frame.setProperty(side_property, bubble.is_question);
    frame.setProperty(width_property,
                      fontMetrics().size(0, text.left(2000)).width() + 2 * bubble_padding + 6);
    end.insertFrame(frame);
    end.setBlockFormat({});
    for (const TextRun& run : bubble.runs)
      end.insertText(run.text, !run.trained         ? only_read
                               : bubble.is_rejected ? rejected_format()
                                                    : trained_format());
    end.movePosition(QTextCursor::End);
  }
  fit_bubbles();
  end.endEditBlock();
  moveCursor(QTextCursor::Start);
}

void ChatBubbles::fit_bubbles() {
  const int room = viewport()->width() - 4;
  QTextCursor batch(document());
  batch.beginEditBlock();
  for (QTextFrame* bubble : document()->rootFrame()->childFrames()) {
    QTextFrameFormat format = bubble->frameFormat();
    const int spare = room - std::min(format.intProperty(width_property), room * 85 / 100);
    format.boolProperty(side_property) ? format.setLeftMargin(spare) : format.setRightMargin(spare);
    bubble->setFrameFormat(format);
  }
  batch.endEditBlock();
}

void ChatBubbles::resizeEvent(QResizeEvent* event) {
  QTextEdit::resizeEvent(event);
  fit_bubbles();
}

// A frame's own background has square corners.
void ChatBubbles::paintEvent(QPaintEvent* event) {
  QPainter painter(viewport());
  painter.setRenderHint(QPainter::Antialiasing);
  painter.translate(0, -verticalScrollBar()->value());
  painter.setPen(colours().border);
  for (QTextFrame* bubble : document()->rootFrame()->childFrames()) {
    const QTextFrameFormat format = bubble->frameFormat();
    painter.setBrush(format.boolProperty(side_property) ? colours().hover : colours().field);
    const QRectF place = document()->documentLayout()->frameBoundingRect(bubble);
    painter.drawRoundedRect(place.adjusted(format.leftMargin() + 0.5, 0.5, -format.rightMargin() - 0.5, -0.5),
                            10, 10);
  }
  painter.end();
  QTextEdit::paintEvent(event);
}

}  // namespace halftune
