#include "ui/dataset/tag_panel.h"

#include <QHeaderView>
#include <QItemSelectionModel>
#include <QRegularExpression>
#include <QScrollBar>
#include <ranges>

#include "data/images/captions.h"
#include "data/images/tags.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::size_t most_listed_tags = 500;

std::string entered(const QLineEdit* field) { return field->text().trimmed().toStdString(); }

}  // namespace

TagPanel::TagPanel(Studio& studio, const ImageListModel& images, const ImageGrid& grid,
                   std::function<void(const QString&)> search)
    : studio_(studio), images_(images), grid_(grid), search_(std::move(search)) {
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
  match_->addItems({"Whole words", "Whole tags", "Any text", "Regex"});
  match_->setToolTip(
      "What Remove and Replace look for. Only a regular expression (Regex) heeds letter case, and \\1 in its "
      "replacement is its first group.");
  for (const auto& [action, name] :
       {std::pair(prepend_, "Prepend"), {add_, "Add"}, {remove_, "Remove"}, {replace_, "Replace"}}) {
    action->setAccessibleName(name);
    set_look(action, "dense");
  }
  prepend_->setToolTip("Put it at the start of each caption");
  add_->setToolTip("Put it at the end of each caption that lacks it (Enter)");
  setLayout(padded(column({row({label("Tags of", "strong"), selected_, all_, free_space}),
                           {counts_, 1},
                           row({{tag_, 1}, match_}, 6),
                           row({prepend_, add_, remove_}, 6),
                           row({{replacement_, 1}, replace_}, 6),
                           outcome_},
                          6),
                   large_gap));
  add_context_menu(counts_, [this](QMenu& menu) {
    const QString tag = counts_->currentItem()->text(0);
    menu.addAction("Show the images that have it", [this, tag] { search_(tag); });
    for (QPushButton* action : {add_, remove_}) menu.addAction(action->text(), action, &QPushButton::click);
    menu.addAction("Copy", [tag] { copy_to_clipboard(tag); });
  });

  connect(tag_, &QLineEdit::textChanged, this, &TagPanel::enable_buttons);
  connect(tag_, &QLineEdit::returnPressed, add_, &QPushButton::click);
  connect(replacement_, &QLineEdit::returnPressed, replace_, &QPushButton::click);
  connect(counts_, &QTreeWidget::itemSelectionChanged, this, [this] {
    if (counts_->selectedItems().isEmpty()) return;
    tag_->setText(counts_->selectedItems().front()->text(0));
    if (match() != Match::tags) match_before_picking_ = match();
    match_->setCurrentIndex(static_cast<int>(Match::tags));
  });
  connect(tag_, &QLineEdit::textEdited, this, [this] {
    if (const auto before = std::exchange(match_before_picking_, std::nullopt))
      match_->setCurrentIndex(static_cast<int>(*before));
  });
  connect(match_, &QComboBox::activated, this, [this] { match_before_picking_.reset(); });
  connect(match_, &QComboBox::currentIndexChanged, this, &TagPanel::enable_buttons);
  connect(all_, &QRadioButton::toggled, this, &TagPanel::recount);
  // Whoever selects images means those.
  connect(grid.selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
    selected_->setChecked(true);
    outcome_->hide();
    recount();
  });
  connect(&images, &QAbstractItemModel::modelReset, this, &TagPanel::recount);
  connect(&studio.library, &ImageLibrary::measured, this, [this] {
    if (studio_.library.verified()) recount();
  });
  connect(&studio.library, &ImageLibrary::captions_changed, this, &TagPanel::recount);
  connect(&studio, &Studio::images_restored, outcome_, &QWidget::hide);
  connect(&studio.document, &ProjectDocument::opened, this, &TagPanel::start_over);
  start_over();
}

void TagPanel::start_over() {
  for (QLineEdit* field : {tag_, replacement_}) field->clear();
  match_->setCurrentIndex(0);
  selected_->setChecked(true);
  outcome_->hide();
  enable_buttons();
}

void TagPanel::add() {
  change_captions("adding a tag", "No caption lacks that tag.",
                  [tags = entered(tag_)](const std::string& caption) { return with_tags(caption, tags); });
}

void TagPanel::prepend() {
  change_captions(
      "prepending", "Each begins so already.",
      [tags = entered(tag_)](const std::string& caption) { return with_first_tags(caption, tags); });
}

void TagPanel::replace(const QString& replacement, bool removes) {
  const QString description = removes ? "removing from captions" : "replacing in captions";
  const std::string old = entered(tag_);
  const std::string by = replacement.trimmed().toStdString();
  if (match() == Match::tags) {
    return change_captions(description, "None has that as a whole tag.", [=](const std::string& caption) {
      return removes ? without_tags(caption, old) : with_tag_replaced(caption, old, by);
    });
  }
  if (match() == Match::words) {
    return change_captions(description, "None has those words.", [=](const std::string& caption) {
      return with_phrase_replaced(caption, old, by);
    });
  }
  const bool is_pattern = match() == Match::pattern;
  const QString text = tag_->text();
  const QRegularExpression pattern(text, QRegularExpression::UseUnicodePropertiesOption);
  if (is_pattern && !pattern.isValid()) {
    return report(QString("That is no regular expression: %1, at character %2.")
                      .arg(pattern.errorString())
                      .arg(pattern.patternErrorOffset()),
                  false);
  }
  change_captions(description, "None has that text.", [=](const std::string& caption) {
    QString changed = to_qt(caption);
    is_pattern ? changed.replace(pattern, replacement)
               : changed.replace(text, replacement, Qt::CaseInsensitive);
    return changed == to_qt(caption) ? caption : tidy_caption(changed.toStdString());
  });
}

// A pattern is nothing to put into a caption.
void TagPanel::enable_buttons() {
  const bool has_spaces = match() == Match::text || match() == Match::pattern;
  for (QPushButton* action : {prepend_, add_})
    action->setEnabled(!entered(tag_).empty() && match() != Match::pattern);
  for (QPushButton* action : {remove_, replace_})
    action->setEnabled(has_spaces ? !tag_->text().isEmpty() : !entered(tag_).empty());
}

void TagPanel::report(const QString& outcome, bool is_good) {
  set_look(outcome_, is_good ? "small" : "warning");
  show_unless_empty(outcome_, outcome);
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
  const QString reach = readable_count(std::ssize(captions));
  prepend_->setText("Prepend to " + reach);
  add_->setText("Add to " + reach);
  remove_->setText("Remove from " + reach);
  replace_->setText("Replace in " + reach);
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
        report(changed > 0 || reach == 0 ? done : done + ' ' + if_none, changed > 0);
      });
}

}  // namespace halftune
