#pragma once

#include <QStackedWidget>

#include "ui/common/widgets.h"

namespace halftune {

// A row of buttons, each of which brings its own view to the front.
class ViewTabs final : public QFrame {
 public:
  // `chosen` is called when the user picks one.
  explicit ViewTabs(std::function<void()> chosen) : chosen_(std::move(chosen)) {
    set_look(this, "card");
    setLayout(padded(column({row({buttons_, free_space}), {views_, 1}}, small_gap), gap));
  }

  QPushButton* add(const QString& name, QWidget* view) {
    QPushButton* tab = button(name, {}, [this, view] {
      raise_view(view);
      chosen_();
    });
    tab->setAccessibleName(name + " tab");
    tab->setCheckable(true);
    set_look(tab, "toggle");
    buttons_->addWidget(tab);
    views_->addWidget(view);
    raise_view(views_->currentWidget());
    return tab;
  }

  void raise_view(QWidget* view) {
    views_->setCurrentWidget(view);
    for (int index = 0; index < views_->count(); ++index)
      static_cast<QPushButton*>(buttons_->itemAt(index)->widget())
          ->setChecked(index == views_->currentIndex());
  }

  QWidget* in_front() const { return views_->currentWidget(); }

 private:
  std::function<void()> chosen_;
  QBoxLayout* buttons_ = row({}, 2);
  QStackedWidget* views_ = new QStackedWidget;
};

}  // namespace halftune
