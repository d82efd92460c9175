#include <QStackedWidget>

#include "ui/dataset/medium_pages.h"
#include "ui/state/pages.h"

namespace halftune {

QWidget* make_dataset_page(Studio& studio) {
  auto* pages = new QStackedWidget;
  pages->addWidget(make_image_page(studio));
  pages->addWidget(make_text_page(studio));
  const auto follow_medium = [pages, &studio] {
    pages->setCurrentIndex(static_cast<int>(studio.document.medium()));
    pages->setFocusProxy(pages->currentWidget());
  };
  QObject::connect(&studio.document, &ProjectDocument::medium_changed, pages, follow_medium);
  follow_medium();
  return pages;
}

}  // namespace halftune
