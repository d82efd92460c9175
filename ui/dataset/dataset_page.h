#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QPushButton>

#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// The frame of the Dataset page: a summary, a search and a filter, above the data or why there is none.
class DatasetPage : public QWidget {
 protected:
  // `items` is "images" or "examples", and `kinds` are the filter's choices.
  DatasetPage(Studio& studio, const QString& items, const QStringList& kinds);

  // `focus` is the part of `content` that takes the keyboard.
  void lay_out(QWidget* content, QWidget* focus, const QString& icon, QWidget* tool = nullptr,
               QWidget* banner = nullptr);
  void show_message(const QString& title, const QString& explanation, Choice way = {});
  void show_all();
  void search_for(const QString& words) { search_->setText(words); }
  virtual void filter(int kind, const QString& words) = 0;

  Studio& studio_;
  ElidedLabel* summary_ = new ElidedLabel("muted");
  QLabel* problem_ = paragraph({}, "error");
  QComboBox* kind_;
  Placeholder* body_ = nullptr;

 private:
  QLineEdit* search_;
  Choice way_;
  // A copy, since acting may replace the choice.
  QPushButton* way_forward_ = button({}, {}, [this] { Choice(way_).act(); });
};

QWidget* make_image_page(Studio& studio);
QWidget* make_text_page(Studio& studio);

}  // namespace halftune
