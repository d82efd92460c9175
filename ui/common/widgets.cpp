#include "ui/common/widgets.h"

#include <QApplication>
#include <QHeaderView>
#include <QKeySequence>
#include <QListView>
#include <QPainter>
#include <QPointer>
#include <QStyle>
#include <QWheelEvent>
#include <utility>

#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

// Scrolling a page must not change the choices that pass under the pointer.
class CalmComboBox final : public QComboBox {
  void wheelEvent(QWheelEvent* event) override { event->ignore(); }
};

QPushButton* following(QAction* action, QPushButton* follower) {
  const auto copy_state = [action, follower] {
    follower->setText(action->iconText());
    follower->setEnabled(action->isEnabled());
    const QString keys = action->shortcut().toString(QKeySequence::NativeText);
    follower->setToolTip(action->toolTip() + (keys.isEmpty() ? "" : " (" + keys + ")"));
    // Showing a widget that has no parent yet would open a window.
    if (follower->parent() != nullptr || !action->isVisible()) follower->setVisible(action->isVisible());
  };
  QObject::connect(action, &QAction::changed, follower, copy_state);
  QObject::connect(follower, &QPushButton::clicked, action, &QAction::trigger);
  copy_state();
  return follower;
}

}  // namespace

void set_look(QWidget* widget, const char* look) {
  if (widget->property("look").toString() == look) return;
  widget->setProperty("look", look);
  if (!widget->testAttribute(Qt::WA_WState_Polished)) return;
  widget->style()->unpolish(widget);
  widget->style()->polish(widget);
  widget->update();
}

QLabel* label(const QString& text, const char* look) {
  auto* made = new QLabel;
  made->setTextFormat(Qt::PlainText);
  made->setText(text);
  set_look(made, look);
  return made;
}

QLabel* paragraph(const QString& text, const char* look) {
  QLabel* made = label(text, look);
  made->setWordWrap(true);
  made->setMinimumWidth(1);
  made->setTextInteractionFlags(Qt::TextSelectableByMouse);
  made->setFocusPolicy(Qt::NoFocus);
  return made;
}

void show_unless_empty(QLabel* target, const QString& text) {
  target->setText(text);
  target->setVisible(!text.isEmpty());
}

QPushButton* button(const QString& text, const QString& icon, const std::function<void()>& on_click) {
  auto* made = new QPushButton(text);
  if (!icon.isEmpty()) made->setIcon(themed_icon(icon));
  made->setIconSize({19, 15});
  made->setFocusPolicy(Qt::TabFocus);
  if (on_click) QObject::connect(made, &QPushButton::clicked, made, on_click);
  return made;
}

QPushButton* primary_button(const QString& text, const QString& icon, const std::function<void()>& on_click) {
  QPushButton* made = button(text, {}, on_click);
  if (!icon.isEmpty()) made->setIcon(themed_icon(icon, &Colours::on_accent));
  set_look(made, "primary");
  return made;
}

QPushButton* icon_button(const QString& name, const QString& icon, const std::function<void()>& on_click) {
  QPushButton* made = button({}, icon, on_click);
  made->setIconSize({16, 16});
  made->setAccessibleName(name);
  made->setToolTip(name);
  set_look(made, "icon");
  return made;
}

QPushButton* action_button(QAction* action) {
  QPushButton* made = button({}, {}, {});
  made->setIcon(action->icon());
  return following(action, made);
}

QPushButton* primary_action_button(QAction* action, const QString& icon) {
  return following(action, primary_button({}, icon, {}));
}

QLineEdit* text_field(const QString& name, const QString& placeholder) {
  auto* field = new QLineEdit;
  field->setAccessibleName(name);
  field->setPlaceholderText(placeholder);
  return field;
}

QLineEdit* search_field(const QString& name) {
  QLineEdit* field = text_field(name, name);
  field->addAction(themed_icon("search", &Colours::muted), QLineEdit::LeadingPosition);
  field->setObjectName("search");
  return field;
}

QComboBox* choice_field(const QString& name) {
  auto* field = new CalmComboBox;
  field->setAccessibleName(name);
  field->setFocusPolicy(Qt::StrongFocus);
  field->setView(new QListView);
  return field;
}

QPlainTextEdit* lines_field(const QString& name) {
  auto* field = new QPlainTextEdit;
  field->setAccessibleName(name);
  field->setTabChangesFocus(true);
  return field;
}

QTreeWidget* table_view(const QString& name, const QStringList& columns) {
  auto* table = new QTreeWidget;
  set_up_table(table, name, columns);
  return table;
}

void set_up_table(QTreeWidget* table, const QString& name, const QStringList& columns) {
  table->setHeaderLabels(columns);
  set_up_table(table, name);
}

void set_up_table(QTreeView* table, const QString& name) {
  table->setAccessibleName(name);
  table->setRootIsDecorated(false);
  table->setUniformRowHeights(true);
  table->setAllColumnsShowFocus(true);
  table->header()->setSectionsMovable(false);
}

ElidedLabel::ElidedLabel(const char* look, Qt::TextElideMode mode) : mode_(mode) {
  setTextFormat(Qt::PlainText);
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  set_look(this, look);
}

void ElidedLabel::set_text(const QString& text) {
  setText(text);
  setToolTip(plain_tooltip(text));
}

void ElidedLabel::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.drawText(rect(), static_cast<int>(alignment()), fontMetrics().elidedText(text(), mode_, width()));
}

IconLabel::IconLabel(const QString& icon, ColourRole role, int side) : icon_(themed_icon(icon, role)) {
  setFixedSize(side, side);
}

void IconLabel::set_icon(const QString& icon, ColourRole role) {
  icon_ = themed_icon(icon, role);
  update();
}

void IconLabel::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  icon_.paint(&painter, rect());
}

QLayout* page_layout(const QString& title, QWidget* subtitle, std::initializer_list<QWidget*> controls,
                     std::initializer_list<Part> body) {
  QBoxLayout* header = row({{column({label(title, "title"), subtitle}, 0), 1}});
  for (QWidget* control : controls) {
    if (control != nullptr) header->addWidget(control);
  }
  QBoxLayout* page = column(body, large_gap);
  page->insertLayout(0, header);
  return padded(page, page_margin);
}

QIcon status_icon(const std::string& status) {
  if (status == "waiting") return themed_icon("clock", &Colours::muted);
  if (status == "running") return themed_icon("play-circle-fill", &Colours::accent);
  if (status == "completed") return themed_icon("check-circle-fill", &Colours::good);
  if (status == "interrupted") return themed_icon("exclamation-triangle-fill", &Colours::warning);
  if (status == "failed") return themed_icon("x-circle-fill", &Colours::error);
  return themed_icon("stop-circle", &Colours::muted);
}

QWidget* remark(const QString& icon, ColourRole role, const QString& text) {
  auto* sign = new IconLabel(icon, role, 15);
  QBoxLayout* line = row({sign, {paragraph(text), 1}});
  line->setAlignment(sign, Qt::AlignTop);
  return holder(line);
}

void pass_focus(QWidget* container, QWidget* part) {
  struct Relay final : QObject {
    using QObject::QObject;
    bool eventFilter(QObject* /*watched*/, QEvent* event) override {
      if (event->type() == QEvent::FocusIn && target != nullptr) target->setFocus();
      return false;
    }
    QPointer<QWidget> target;
  };
  constexpr const char* name = "focus relay";
  auto* relay = dynamic_cast<Relay*>(container->findChild<QObject*>(name, Qt::FindDirectChildrenOnly));
  if (relay == nullptr) {
    relay = new Relay(container);
    relay->setObjectName(name);
    container->installEventFilter(relay);
  }
  relay->target = part;
  if (part != nullptr && container->hasFocus()) part->setFocus();
}

Placeholder::Placeholder(QWidget* content, const QString& icon, QWidget* way_forward) {
  title_->setAlignment(Qt::AlignCenter);
  explanation_->setAlignment(Qt::AlignCenter);
  QBoxLayout* message = column({row({free_space, new IconLabel(icon, &Colours::disabled, 40), free_space}),
                                title_, row({free_space, {explanation_, 3}, free_space})});
  if (way_forward != nullptr) message->addLayout(row({free_space, way_forward, free_space}));
  addWidget(holder(column({free_space, message, free_space})));
  addWidget(content);
}

void Placeholder::show_content() {
  setCurrentIndex(1);
  pass_focus(this, focus_);
}

void Placeholder::show_message(const QString& title, const QString& explanation) {
  title_->setText(title);
  explanation_->setText(explanation);
  // The keyboard comes back with the content, unless it is taken elsewhere meanwhile.
  const bool had_focus = widget(1)->isAncestorOf(QApplication::focusWidget());
  pass_focus(this, nullptr);
  if (had_focus) setFocus();
  setCurrentIndex(0);
}

WhenVisible::WhenVisible(QWidget* widget, std::function<void()> refresh)
    : QObject(widget), widget_(widget), refresh_(std::move(refresh)) {
  widget->installEventFilter(this);
}

void WhenVisible::request() {
  stale_ = !widget_->isVisible() || widget_->window()->isMinimized();
  if (!stale_) refresh_();
}

bool WhenVisible::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() == QEvent::Show && std::exchange(stale_, false)) refresh_();
  return false;
}

}  // namespace halftune
