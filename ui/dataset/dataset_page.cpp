#include "ui/dataset/dataset_page.h"

#include <QStackedWidget>

#include "ui/state/pages.h"

namespace halftune {

DatasetPage::DatasetPage(Studio& studio, const QString& items, const QStringList& kinds)
    : studio_(studio),
      kind_(choice_field("Which " + items + " to show")),
      search_(search_field("Search the " + items)) {
  kind_->addItems(kinds);
  problem_->hide();
  const auto filter_again = [this] { filter(kind_->currentIndex(), search_->text()); };
  connect(search_, &QLineEdit::textChanged, this, filter_again);
  connect(kind_, &QComboBox::currentIndexChanged, this, filter_again);
  connect(&studio.document, &ProjectDocument::opened, this, &DatasetPage::show_all);
}

void DatasetPage::lay_out(QWidget* content, QWidget* focus, const QString& icon, QWidget* tool,
                          QWidget* banner) {
  body_ = new Placeholder(content, icon, way_forward_);
  QPushButton* next =
      primary_button("Next: settings", {}, [this] { Q_EMIT studio_.page_wanted(Page::settings); });
  setLayout(page_layout("Dataset", summary_, {with_width(search_, 210), kind_, tool, next},
                        {problem_, {body_, 1}}));
  if (banner != nullptr) static_cast<QBoxLayout*>(layout())->insertWidget(1, banner);
  pass_focus(this, body_);
  body_->lead_focus_to(focus);
}

void DatasetPage::show_message(const QString& title, const QString& explanation, Choice way) {
  body_->show_message(title, explanation);
  way_ = std::move(way);
  way_forward_->setText(way_.text);
  way_forward_->setVisible(!way_.text.isEmpty());
}

void DatasetPage::show_all() {
  search_->clear();
  kind_->setCurrentIndex(0);
}

QWidget* make_dataset_page(Studio& studio) {
  auto* pages = new QStackedWidget;
  pages->addWidget(make_image_page(studio));
  pages->addWidget(make_text_page(studio));
  const auto follow_medium = [pages, &studio] {
    pages->setCurrentIndex(static_cast<int>(studio.document.medium()));
    pass_focus(pages, pages->currentWidget());
  };
  QObject::connect(&studio.document, &ProjectDocument::medium_changed, pages, follow_medium);
  follow_medium();
  return pages;
}

}  // namespace halftune
