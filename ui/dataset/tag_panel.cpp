#include "ui/dataset/tag_panel.h"

#include <QHeaderView>
#include <QItemSelectionModel>
#include <QScrollBar>
#include <ranges>

#include "data/images/tags.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::size_t most_listed_tags = 500;

std::string entered(const QLineEdit* field) { return field->text().trimmed().toStdString(); }

}  // namespace

TagPanel::TagPanel(Studio& studio, const ImageListModel& images, const ImageGrid& grid)
    : studio_(studio), images_(images), grid_(grid) {
  set_look(this, "card");
  set_look(counts_, "dense");
  counts_->setHeaderHidden(true);
  counts_->setMinimumHeight(50);
  counts_->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Ignored);
  counts_->header()->setStretchLastSection(false);
  counts_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  counts_->header()->resizeSection(1, 56);
  selected_->setAccessibleName("The selected images");
  all_->setAccessibleName("All images shown");
  tag_->setToolTip("Tags are the parts of a caption between its commas.");
  whole_tags_->setToolTip("Replace it only where it is all that stands between two commas");
  setLayout(padded(column({row({label("Tags of", "strong"), selected_, all_, free_space}),
                           {counts_, 1},
                           row({{tag_, 1}, add_, remove_}, 6),
                           row({replace_, {replacement_, 1}, whole_tags_}, 6),
                           outcome_},
                          6),
                   large_gap));

  connect(tag_, &QLineEdit::textChanged, this, &TagPanel::enable_buttons);
  connect(tag_, &QLineEdit::returnPressed, add_, &QPushButton::click);
  connect(replacement_, &QLineEdit::returnPressed, replace_, &QPushButton::click);
  connect(counts_, &QTreeWidget::itemSelectionChanged, this, [this] {
    if (counts_->selectedItems().isEmpty()) return;
    tag_->setText(counts_->selectedItems().front()->text(0));
    if (!whole_tags_->isChecked()) picked_ = true;
    whole_tags_->setChecked(true);
  });
  connect(tag_, &QLineEdit::textEdited, this, [this] {
    if (std::exchange(picked_, false)) whole_tags_->setChecked(false);
  });
  connect(whole_tags_, &QCheckBox::clicked, this, [this] { picked_ = false; });
  connect(all_, &QRadioButton::toggled, this, &TagPanel::recount);
  // Whoever selects images means those.
  connect(grid.selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
    selected_->setChecked(true);
    outcome_->hide();
    recount();
  });
  connect(&images, &QAbstractItemModel::modelReset, this, &TagPanel::recount);
  connect(&studio.library, &ImageLibrary::measured, this, &TagPanel::recount);
  connect(&studio.library, &ImageLibrary::captions_changed, this, &TagPanel::recount);
  connect(&studio, &Studio::images_restored, outcome_, &QWidget::hide);
  connect(&studio.document, &ProjectDocument::opened, this, &TagPanel::start_over);
  start_over();
}

void TagPanel::start_over() {
  for (QLineEdit* field : {tag_, replacement_}) field->clear();
  whole_tags_->setChecked(false);
  selected_->setChecked(true);
  outcome_->hide();
  enable_buttons();
}

void TagPanel::add() {
  change_captions("adding a tag", "No caption lacks that tag.",
                  [tags = entered(tag_)](const std::string& caption) { return with_tags(caption, tags); });
}

void TagPanel::remove() {
  change_captions("removing a tag", "None has that tag. To remove words, replace them with nothing.",
                  [tags = entered(tag_)](const std::string& caption) { return without_tags(caption, tags); });
}

void TagPanel::replace() {
  const bool whole = whole_tags_->isChecked();
  change_captions(whole ? "replacing a tag" : "replacing words",
                  whole ? "None has that as a whole tag." : "None has those words.",
                  [whole, old = entered(tag_), by = entered(replacement_)](const std::string& caption) {
                    return whole ? with_tag_replaced(caption, old, by)
                                 : with_phrase_replaced(caption, old, by);
                  });
}

void TagPanel::enable_buttons() {
  for (QPushButton* action : {add_, remove_, replace_}) action->setEnabled(!entered(tag_).empty());
}

std::vector<const LibraryImage*> TagPanel::selected() const {
  std::vector<const LibraryImage*> found;
  for (const int row : grid_.selected_rows()) {
    if (images_.image(row).damage.empty()) found.push_back(&images_.image(row));
  }
  return found;
}

std::vector<const LibraryImage*> TagPanel::shown() const {
  std::vector<const LibraryImage*> found;
  for (int row = 0; row < images_.rowCount(); ++row) {
    if (images_.image(row).damage.empty()) found.push_back(&images_.image(row));
  }
  return found;
}

void TagPanel::recount() {
  std::vector<std::string> captions;
  for (const LibraryImage* image : in_reach()) captions.push_back(image->caption_in_use());
  selected_->setText(readable_count(std::ssize(selected())) + " selected");
  all_->setText("all " + readable_count(std::ssize(shown())) + " shown");
  counter_.replace([captions = std::move(captions)] { return count_tags(captions); },
                   [this](const std::vector<TagCount>& tags) {
                     const int position = counts_->verticalScrollBar()->value();
                     counts_->clear();
                     for (const TagCount& count : tags | std::views::take(most_listed_tags)) {
                       auto* item = new QTreeWidgetItem({to_qt(count.tag), readable_count(count.captions)});
                       item->setTextAlignment(1, Qt::AlignRight | Qt::AlignVCenter);
                       counts_->addTopLevelItem(item);
                     }
                     counts_->verticalScrollBar()->setValue(position);
                   });
}

void TagPanel::change_captions(const QString& description, const QString& if_none,
                               const std::function<std::string(const std::string&)>& change) {
  Q_EMIT studio_.about_to_save();
  const std::vector<const LibraryImage*> chosen = in_reach();
  studio_.library.change_captions(
      description, chosen, change, [this, if_none, reach = std::ssize(chosen)](std::int64_t changed) {
        const QString done = "Changed " + readable_count(changed) + " of " + counted(reach, "caption") + '.';
        set_look(outcome_, changed > 0 ? "small" : "warning");
        show_unless_empty(outcome_, changed > 0 || reach == 0 ? done : done + ' ' + if_none);
      });
}

}  // namespace halftune
