#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QTextLayout>
#include <algorithm>

#include "base/utf8.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/dataset/example_views.h"

namespace halftune {
namespace {

constexpr int excerpt_lines = 2;
constexpr int example_row_height = 70;
constexpr std::size_t most_bytes_before_reply = 90;
constexpr std::size_t excerpt_bytes = 600;

// Conversations all begin alike, so an excerpt begins with the question, or the end of a long one.
std::size_t excerpt_start(const CheckedText& example) {
  const std::size_t reply = example.trained.empty() ? 0 : example.trained.front().first;
  if (example.rejected) return reply;
  const std::size_t earliest = reply - std::min(reply, most_bytes_before_reply);
  const std::size_t question = example.text.find(example.prompt, earliest);
  return question < reply ? question : earliest;
}

int line_height(const QPainter& painter) { return painter.fontMetrics().height() + 2; }

void draw_runs(QPainter& painter, const std::vector<TextRun>& runs, const QTextCharFormat& marked, int lines,
               const QRect& place) {
  QString text;
  QList<QTextLayout::FormatRange> marks;
  for (const TextRun& run : runs) {
    if (run.trained) marks.append({static_cast<int>(text.size()), static_cast<int>(run.text.size()), marked});
    text += on_one_line(run.text).replace('\t', ' ');
  }
  QTextLayout layout(text, painter.font());
  QTextOption wrapping;
  wrapping.setWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
  layout.setTextOption(wrapping);
  layout.setFormats(marks);
  layout.beginLayout();
  for (int count = 0; count < lines; ++count) {
    QTextLine line = layout.createLine();
    if (!line.isValid()) break;
    line.setLineWidth(place.width());
    line.setPosition(QPointF(0, count * line_height(painter)));
  }
  layout.endLayout();
  painter.setPen(colours().muted);
  layout.draw(&painter, place.topLeft());
}

// A pair has a line for each reply.
void draw_excerpt(QPainter& painter, const CheckedText& example, const QRect& place) {
  const std::size_t first = excerpt_start(example);
  std::vector<TextRun> runs = text_runs(example, first, first + excerpt_bytes);
  if (first > 0 && !example.rejected) runs.insert(runs.begin(), {"…"});
  draw_runs(painter, runs, trained_format(), example.rejected ? 1 : excerpt_lines, place);
  if (!example.rejected) return;
  const std::string start = example.rejected->substr(0, character_start(*example.rejected, excerpt_bytes));
  draw_runs(painter, {{to_qt(start), true}}, rejected_format(), 1, place.translated(0, line_height(painter)));
}

// A line for the first message that trains, and one for that before it or for the rejected one.
void draw_messages(QPainter& painter, const CheckedText& example, const QRect& place) {
  const std::vector<Bubble> bubbles = bubbles_of(example, excerpt_bytes);
  auto first = std::ranges::find_if(bubbles, &Bubble::trains);
  if (first == bubbles.end()) return;
  if (!example.rejected && first != bubbles.begin()) --first;
  const auto second = example.rejected ? std::ranges::find_if(bubbles, &Bubble::is_rejected) : first + 1;
  draw_runs(painter, first->runs, trained_format(), 1, place);
  if (second == bubbles.end()) return;
  draw_runs(painter, second->runs, second->is_rejected ? rejected_format() : trained_format(), 1,
            place.translated(0, line_height(painter)));
}

class ExampleRow final : public QStyledItemDelegate {
 public:
  ExampleRow(const ExampleModel& examples, const bool& raw, QObject* parent)
      : QStyledItemDelegate(parent), examples_(examples), raw_(raw) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const CheckedText& example = examples_.example(index.row());
    const QRect inside = option.rect.adjusted(gap, 6, -gap, -6);
    painter->save();
    painter->setClipRect(option.rect);
    if (option.state.testFlag(QStyle::State_Selected)) {
      painter->setRenderHint(QPainter::Antialiasing);
      painter->setPen(colours().accent);
      painter->setBrush(colours().hover);
      painter->drawRoundedRect(QRectF(option.rect).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6);
    }
    (raw_ || example.messages.empty() ? draw_excerpt : draw_messages)(
        *painter, example, inside.adjusted(0, option.fontMetrics.height() + small_gap, 0, 0));
    QRect line = inside;
    const auto draw_from_right = [&](const QString& text, const QColor& colour) {
      painter->setPen(colour);
      painter->drawText(line, Qt::AlignRight, text);
      line.setRight(line.right() - option.fontMetrics.horizontalAdvance(text) - large_gap);
    };
    draw_from_right(example_facts(example), colours().muted);
    if (example.held_out) draw_from_right("validation", colours().warning);
    painter->setPen(colours().text);
    painter->drawText(
        line, Qt::AlignLeft,
        example.rejected
            ? option.fontMetrics.elidedText(on_one_line(to_qt(example.prompt).left(excerpt_bytes)),
                                            Qt::ElideRight, line.width())
            : option.fontMetrics.elidedText(examples_.place_of(example), Qt::ElideMiddle, line.width()));
    painter->restore();
  }

 private:
  const ExampleModel& examples_;
  const bool& raw_;
};

}  // namespace

ExampleList::ExampleList(ExampleModel& examples) {
  setAccessibleName("Examples");
  setModel(&examples);
  setItemDelegate(new ExampleRow(examples, raw_, this));
  setShowGrid(false);
  setTabKeyNavigation(false);
  setSelectionMode(SingleSelection);
  setVerticalScrollMode(ScrollPerItem);
  horizontalHeader()->hide();
  horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
  verticalHeader()->hide();
  verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  verticalHeader()->setDefaultSectionSize(example_row_height);
  set_look(this, "bare");

  connect(selectionModel(), &QItemSelectionModel::currentChanged, this,
          [this, &examples](const QModelIndex& index) {
            if (index.isValid()) chosen_ = examples.number_at(index.row());
          });
  connect(&examples, &QAbstractItemModel::modelReset, this, [this, &examples] {
    if (examples.report() == nullptr) chosen_.reset();
    setCurrentIndex(examples.index(chosen_ ? std::max(0, examples.row_of(*chosen_)) : 0));
    scrollTo(currentIndex());
  });
  add_context_menu(this, [this, &examples](QMenu& menu) {
    const CheckedText& example = examples.example(currentIndex().row());
    menu.addAction("Copy the raw text", [text = to_qt(example.text)] { copy_to_clipboard(text); });
    menu.addAction("Copy the prompt", [text = to_qt(example.prompt)] { copy_to_clipboard(text); });
    menu.addAction("Open the file", [path = example.path] { open_outside(path); });
  });
}

void ExampleList::show_raw_tokens(bool raw) {
  raw_ = raw;
  viewport()->update();
}

}  // namespace halftune
