#include "ui/window/notice_bar.h"

#include "ui/common/layout.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

IconLabel* mood_sign(Mood mood) {
  if (mood == Mood::good) return new IconLabel("check-circle-fill", &Colours::good, 18);
  if (mood == Mood::warning) return new IconLabel("exclamation-triangle-fill", &Colours::warning, 18);
  return new IconLabel("x-circle-fill", &Colours::error, 18);
}

void show_notice(const Notice& notice, Notices& notices, QBoxLayout* line) {
  const auto dismiss = [&notices, topic = notice.topic] { notices.withdraw(topic); };
  QLabel* text = paragraph(notice.text);
  text->setAccessibleName("Notice");
  line->addWidget(mood_sign(notice.mood));
  line->addWidget(text, 1);
  for (const Choice& way : notice.ways_forward) {
    line->addWidget(button(way.text, {}, [dismiss, act = way.act, done = notice.mood == Mood::good] {
      // A problem stays in view while it is being mended.
      if (done) dismiss();
      act();
    }));
  }
  line->addWidget(icon_button("Dismiss", "x-lg", dismiss));
}

}  // namespace

QWidget* make_notice_bar(Notices& notices) {
  auto* bar = new QFrame;
  QBoxLayout* line = row({});
  line->setContentsMargins(page_margin, 6, gap, 6);
  bar->setLayout(line);
  set_look(bar, "notice");
  bar->hide();
  QObject::connect(&notices, &Notices::changed, bar, [&notices, bar, line] {
    clear_layout(line);
    if (notices.newest() != nullptr) show_notice(*notices.newest(), notices, line);
    bar->setVisible(notices.newest() != nullptr);
  });
  return bar;
}

}  // namespace halftune
