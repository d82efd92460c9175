#include "ui/dataset/tag_panel.h"

#include <QHeaderView>
#include <QItemSelectionModel>
#include <QScrollBar>
#include <numeric>
#include <ranges>

#include "data/tags.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::size_t most_listed_tags = 500;

std::string entered(const QLineEdit* field) { return field->text().trimmed().toStdString(); }

}  // namespace

TagPanel::TagPanel(Studio& studio, const PictureModel& pictures, const PictureGrid& grid)
    : studio_(studio), pictures_(pictures), grid_(grid) {
  add_ = button("Add", {}, [this] {
    change_captions("adding a tag",
                    [tags = entered(tag_)](const std::string& caption) { return with_tags(caption, tags); });
  });
  remove_ = button("Remove", {}, [this] {
    change_captions("removing a tag", [tags = entered(tag_)](const std::string& caption) {
      return without_tags(caption, tags);
    });
  });
  replace_ = button("Replace", {}, [this] {
    change_captions("replacing a tag",
                    [tag = entered(tag_), by = entered(replacement_)](const std::string& caption) {
                      return with_tag_replaced(caption, tag, by);
                    });
  });
  set_look(this, "card");
  set_look(counts_, "dense");
  counts_->setHeaderHidden(true);
  counts_->setMinimumHeight(50);
  counts_->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Ignored);
  counts_->header()->setStretchLastSection(false);
  counts_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  counts_->header()->resizeSection(1, 56);
  heading_->setToolTip(
      "Tags are the parts of a caption between its commas.\nSelect several pictures to change only those.");
  setLayout(padded(
      column(
          {heading_, {counts_, 1}, row({{tag_, 1}, add_, remove_}, 6), row({replace_, {replacement_, 1}}, 6)},
          6),
      large_gap));

  for (QLineEdit* field : {tag_, replacement_})
    connect(field, &QLineEdit::textChanged, this, &TagPanel::enable_buttons);
  connect(tag_, &QLineEdit::returnPressed, add_, &QPushButton::click);
  connect(replacement_, &QLineEdit::returnPressed, replace_, &QPushButton::click);
  connect(counts_, &QTreeWidget::itemSelectionChanged, this, [this] {
    if (!counts_->selectedItems().isEmpty()) tag_->setText(counts_->selectedItems().front()->text(0));
  });
  connect(grid.selectionModel(), &QItemSelectionModel::selectionChanged, this, &TagPanel::recount);
  connect(&studio.library, &PictureLibrary::captions_changed, this, &TagPanel::recount);
  enable_buttons();
}

void TagPanel::enable_buttons() {
  for (QPushButton* action : {add_, remove_}) action->setEnabled(!entered(tag_).empty());
  replace_->setEnabled(!entered(tag_).empty() && !entered(replacement_).empty());
}

std::vector<int> TagPanel::rows_in_scope() const {
  std::vector<int> rows = grid_.selected_rows();
  if (rows.size() > 1) return rows;
  rows.resize(pictures_.rowCount());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

void TagPanel::recount() {
  std::vector<std::string> captions;
  for (const int row : rows_in_scope()) captions.push_back(pictures_.picture(row).caption_in_use());
  const bool several = grid_.selected_rows().size() > 1;
  heading_->setText("Tags of the " + counted(std::ssize(captions), "picture") +
                    (several ? " selected" : " shown"));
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

void TagPanel::change_captions(const QString& description,
                               const std::function<std::string(const std::string&)>& change) {
  Q_EMIT studio_.about_to_save();
  std::vector<const LibraryPicture*> chosen;
  for (const int row : rows_in_scope()) chosen.push_back(&pictures_.picture(row));
  studio_.library.change_captions(description, chosen, change);
}

}  // namespace halftune
