#pragma once

#include <QBoxLayout>
#include <QFrame>
#include <QLayout>
#include <QScrollArea>
#include <QWidget>

// Layouts written as nested lists, so that the code has the shape of the page.
namespace halftune {

constexpr int small_gap = 4;
constexpr int gap = 8;
constexpr int large_gap = 12;
constexpr int page_margin = 16;

struct Part {
  Part(QWidget* one, int share = 0) : widget(one), stretch(share) {}
  Part(QLayout* several, int share = 0) : layout(several), stretch(share) {}
  Part() = default;

  QWidget* widget = nullptr;
  QLayout* layout = nullptr;
  int stretch = 1;
};

inline const Part free_space;

QBoxLayout* row(std::initializer_list<Part> parts, int spacing = gap);
QBoxLayout* column(std::initializer_list<Part> parts, int spacing = gap);

QLayout* padded(QLayout* layout, int margin);
QWidget* holder(QLayout* layout);
QFrame* card(QLayout* layout, int margin = large_gap);
QScrollArea* scrolling(QLayout* layout);
QWidget* with_width(QWidget* widget, int width);

// Deletes every widget in it, once the present event is over.
void clear_layout(QLayout* layout);

}  // namespace halftune
