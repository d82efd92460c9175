#include "ui/settings/settings_form.h"

#include <QHeaderView>
#include <QScrollBar>
#include <algorithm>

#include "project/idle_keys.h"
#include "ui/common/text.h"
#include "ui/settings/page_parts.h"

namespace halftune {
namespace {

bool takes_tab(const QWidget* widget) {
  return (widget->focusPolicy() & Qt::TabFocus) != 0 && widget->focusProxy() == nullptr;
}

}  // namespace

SettingsForm::SettingsForm(Studio& studio, QLineEdit* search) : studio_(studio), search_(search) {
  QStringList sections{essentials_section, dataset_section};
  for (const CardPlan& plan : further_cards()) sections << plan.title;
  for (const QString& section : sections << changed_section << all_sections) {
    auto* entry = new QTreeWidgetItem(sections_, {section});
    entry->setTextAlignment(1, Qt::AlignRight | Qt::AlignVCenter);
  }
  set_look(sections_, "bare");
  sections_->setHeaderHidden(true);
  sections_->header()->setStretchLastSection(false);
  sections_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  sections_->header()->setMinimumSectionSize(1);
  sections_->setColumnWidth(1, 32);

  QBoxLayout* all = column({leading_group_, dataset_group_, trailing_group_, options_group_, further_group_});
  all->addWidget(nothing_, 0, Qt::AlignCenter);
  all->addStretch(1);
  all->setContentsMargins(0, 0, small_gap, 0);
  area_ = scrolling(all);
  setLayout(row({with_width(sections_, 160), {area_, 1}}));

  connect(&maker_, &QTimer::timeout, this, &SettingsForm::make_next_card);
  // Not on a change of the current row, which the keyboard's mere arrival brings about.
  connect(sections_, &QTreeWidget::itemSelectionChanged, this, [this] {
    if (!sections_->selectedItems().isEmpty()) choose_section(sections_->selectedItems().front()->text(0));
  });
  connect(search, &QLineEdit::textChanged, this, &SettingsForm::show_rows);
  connect(search, &QLineEdit::returnPressed, this, [this] {
    const std::vector<Place> places = offered_rows();
    const auto first = std::ranges::find_if(places, &QWidget::isVisible, &Place::row);
    if (first != places.end()) first->row->setFocus(Qt::TabFocusReason);
  });
  connect(&studio.document, &ProjectDocument::opened, this, [this] { choose_section(essentials_section); });
  for (const auto signal :
       {&ProjectDocument::changed, &ProjectDocument::family_changed, &ProjectDocument::medium_changed})
    connect(&studio.document, signal, this, &SettingsForm::follow_document);
}

bool SettingsForm::Card::offers(const SettingRow& row) const {
  const bool is_essential = section == essentials_section;
  return row.matters() && (row.setting().key != generate_key || is_essential == of_regularization_images);
}

std::vector<const SettingsForm::Card*> SettingsForm::all_cards() const {
  std::vector<const Card*> all;
  for (const auto* group : {&leading_, &datasets_, &trailing_, &dataset_options_, &further_}) {
    for (const Card& one : *group) all.push_back(&one);
  }
  return all;
}

std::vector<SettingsForm::Place> SettingsForm::offered_rows() const {
  std::vector<Place> places;
  for (const Card* one : all_cards()) {
    for (SettingRow* line : one->rows) {
      if (one->offers(*line)) places.push_back({one, line});
    }
  }
  return places;
}

SettingsForm::Card SettingsForm::make_card(const QString& section, const CardPlan& plan, QBoxLayout* group,
                                           std::optional<std::size_t> dataset) {
  Card made{.section = section, .title = label(plan.title, "heading")};
  QBoxLayout* heading = row({made.title, free_space});
  if (dataset && section == essentials_section) add_dataset_links(heading, *dataset);
  QBoxLayout* rows = column({heading});
  for (const Setting* setting : plan.settings)
    rows->addWidget(made.rows.emplace_back(new SettingRow(studio_, *setting, dataset.value_or(0))));
  made.frame = card(rows);
  made.frame->hide();
  group->addWidget(made.frame);
  return made;
}

void SettingsForm::plan_fixed_cards() {
  unmade_fixed_.clear();
  const auto plan_group = [this](std::vector<Card>& cards, QBoxLayout* group,
                                 const std::vector<CardPlan>& plans) {
    cards.clear();
    clear_layout(group);
    for (const CardPlan& plan : plans) {
      unmade_fixed_.emplace_back([this, &cards, group, plan] {
        cards.push_back(make_card(&cards == &further_ ? plan.title : essentials_section, plan, group));
      });
    }
  };
  plan_group(leading_, leading_group_, leading_cards());
  plan_group(trailing_, trailing_group_, trailing_cards());
  plan_group(further_, further_group_, further_cards());
}

void SettingsForm::plan_dataset_cards() {
  unmade_datasets_.clear();
  for (auto* cards : {&datasets_, &dataset_options_}) cards->clear();
  for (QBoxLayout* group : {dataset_group_, options_group_}) clear_layout(group);
  for (std::size_t dataset = 0; dataset < dataset_count_; ++dataset) {
    unmade_datasets_.emplace_back([this, dataset] {
      datasets_.push_back(
          make_card(essentials_section, {{}, dataset_settings(true)}, dataset_group_, dataset));
      dataset_options_.push_back(
          make_card(dataset_section, {{}, dataset_settings(false)}, options_group_, dataset));
    });
  }
}

void SettingsForm::make_next_card() {
  auto& unmade = unmade_fixed_.empty() ? unmade_datasets_ : unmade_fixed_;
  if (!unmade.empty()) {
    unmade.front()();
    return unmade.pop_front();
  }
  maker_.stop();
  chain_focus();
  refresh();
}

void SettingsForm::finish_cards() {
  while (maker_.isActive()) make_next_card();
}

void SettingsForm::add_dataset_links(QBoxLayout* heading, std::size_t dataset) {
  const std::size_t count = studio_.document.settings().datasets.size();
  if (count > 1) {
    heading->addWidget(link_button("Remove from the project", [this, dataset] {
      Q_EMIT studio_.about_to_save();
      studio_.document.edit("removing a dataset", [&](Settings& settings) {
        settings.datasets.erase(settings.datasets.begin() + static_cast<std::ptrdiff_t>(dataset));
      });
    }));
  }
  if (dataset + 1 == count) {
    QPushButton* add = link_button(medium_ == Medium::text ? "Add more text…" : "Add a folder…", {});
    connect(add, &QPushButton::clicked, this, [this, add] { add_dataset(add); });
    heading->addWidget(add);
  }
}

void SettingsForm::name_datasets() {
  const std::vector<DatasetSettings>& datasets = studio_.document.settings().datasets;
  for (std::size_t dataset = 0; dataset < datasets.size(); ++dataset) {
    const QString name = datasets.size() == 1 ? "Dataset" : QString("Dataset %1").arg(dataset + 1);
    const bool prior = datasets[dataset].prior;
    datasets_.at(dataset).of_regularization_images = dataset_options_.at(dataset).of_regularization_images =
        prior;
    datasets_[dataset].title->setText(name + (prior ? ": regularization images" : ""));
    dataset_options_[dataset].title->setText(name + " options");
  }
}

void SettingsForm::add_dataset(QWidget* button) {
  const PathChosen add = [this](const fs::path& path) {
    studio_.document.edit("adding a dataset",
                          [&](Settings& settings) { settings.datasets.push_back({.path = path}); });
  };
  medium_ == Medium::text ? choose_file_or_folder(button, "Add more text", text_filter, add)
                          : choose_folder(this, "Add a folder of images", add);
}

void SettingsForm::follow_document() {
  const Medium medium = studio_.document.medium();
  const std::size_t datasets = studio_.document.settings().datasets.size();
  const bool other_medium = std::exchange(medium_, medium) != medium;
  if (other_medium) plan_fixed_cards();
  if (std::exchange(dataset_count_, datasets) != datasets || other_medium) {
    plan_dataset_cards();
    maker_.start();
  }
  if (!maker_.isActive()) return refresh();
  if (isVisible()) finish_cards();
}

void SettingsForm::refresh() {
  name_datasets();
  const std::vector<IdleKey> idle = idle_keys(studio_.document.settings(), studio_.document.medium());
  for (const Card* one : all_cards()) {
    for (SettingRow* line : one->rows) line->follow_document(idle);
  }
  show_sections();
  show_rows();
}

// New widgets join the end of the Tab order, so all are lined up again after the list.
void SettingsForm::chain_focus() {
  QWidget* previous = sections_;
  for (const Card* one : all_cards()) {
    for (QWidget* part : one->frame->findChildren<QWidget*>()) {
      // The list of a combo box is a window of its own.
      if (takes_tab(part) && part->window() == window()) setTabOrder(std::exchange(previous, part), part);
    }
  }
}

void SettingsForm::choose_section(const QString& section) {
  section_ = section;
  search_->text().isEmpty() ? show_rows() : search_->clear();
  area_->verticalScrollBar()->setValue(0);
}

// Those that have something to show, each with its count of changed values.
void SettingsForm::show_sections() {
  std::map<QString, int> changed{{changed_section, 0}, {all_sections, 0}};
  for (const auto& [one, line] : offered_rows()) {
    if (line->waits()) continue;
    for (const QString& section : {one->section, QString(changed_section)})
      changed[section] += line->is_changed() ? 1 : 0;
  }
  if (!changed.contains(section_)) section_ = essentials_section;
  for (int index = 0; index < sections_->topLevelItemCount(); ++index) {
    QTreeWidgetItem* entry = sections_->topLevelItem(index);
    entry->setHidden(!changed.contains(entry->text(0)));
    const int count = changed[entry->text(0)];
    entry->setText(1, count > 0 ? QString::number(count) : "");
    entry->setToolTip(1, count > 0 ? counted(count, "value") + " changed from the default" : "");
  }
}

void SettingsForm::show_rows() {
  if (maker_.isActive()) return;
  const QStringList words = search_->text().split(' ', Qt::SkipEmptyParts);
  const std::vector<Place> places = offered_rows();
  // The help lines count only where no name does, since they mention each other.
  const bool by_name =
      std::ranges::any_of(places, [&](const Place& place) { return place.row->matches(words, false); });
  std::set<const QWidget*> shown;
  for (const auto& [one, line] : places) {
    const bool in_section = section_ == all_sections || section_ == one->section ||
                            (section_ == changed_section && line->is_changed());
    if (words.isEmpty() ? in_section && !line->waits() : line->matches(words, !by_name))
      shown.insert({line, one->frame});
  }
  for (const Card* one : all_cards()) {
    // A card that is out of view lays out nothing while its rows change.
    if (!shown.contains(one->frame)) one->frame->hide();
    for (SettingRow* line : one->rows) line->setVisible(shown.contains(line));
    one->frame->setVisible(shown.contains(one->frame));
  }
  show_unless_empty(nothing_, !shown.empty()    ? ""
                              : words.isEmpty() ? "Every setting is at its default."
                                                : "No setting matches.");

  const QSignalBlocker not_chosen(sections_);
  sections_->setCurrentItem(sections_->findItems(section_, Qt::MatchExactly).front());
  if (!words.isEmpty()) sections_->clearSelection();
  sections_->viewport()->update();
}

std::vector<SettingsForm::Place> SettingsForm::places_of(const QStringList& keys) {
  finish_cards();
  std::vector<Place> places = offered_rows();
  std::erase_if(places, [&](const Place& place) {
    return !keys.contains(place.row->objectName()) && !keys.contains(to_qt(place.row->setting().key));
  });
  return places;
}

void SettingsForm::bring_into_view(const std::vector<Place>& places) {
  const Place& first = places.front();
  if (std::ranges::any_of(places, &QWidget::isHidden, &Place::row)) {
    const auto is_near = [&](const Place& place) { return place.card->section == first.card->section; };
    choose_section(std::ranges::all_of(places, is_near) ? first.card->section : all_sections);
    if (first.row->waits()) search_->setText(to_qt(first.row->setting().key));
  }
  // Once the layout has grown.
  QTimer::singleShot(50, first.row, [this, line = first.row] { area_->ensureWidgetVisible(line, 0, 120); });
}

void SettingsForm::reveal(const QString& key) {
  const std::vector<Place> places = places_of({key});
  if (places.empty()) return;
  bring_into_view(places);
  places.front().row->setFocus(Qt::TabFocusReason);
}

void SettingsForm::mark(const QStringList& keys) {
  const std::vector<Place> places = places_of(keys);
  if (places.empty()) return;
  for (const Place& place : places) place.row->mark();
  bring_into_view(places);
}

}  // namespace halftune
