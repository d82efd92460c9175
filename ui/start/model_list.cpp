#include "ui/start/model_list.h"

#include <QApplication>
#include <QHeaderView>

#include "ui/common/context_menu.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::size_t most_recent_models = 3;  // of each medium

QString gib_text(double gib) { return QString::number(gib, 'f', 1) + " GiB"; }

QString need_text(const ModelOffer& offer) {
  return gib_text(offer.gib) + ", " + (offer.fit >= Fit::offloaded ? "slow" : to_qt(name_of(offer.fit)));
}

QString fit_in_words(const ModelOffer& offer) {
  // In the order of Fit.
  constexpr std::array ways = {
      "of VRAM, with the model in 16 bits.",
      "of VRAM, with the model in 8 bits, which is nearly as exact as 16.",
      "of VRAM, with the model in 4 bits (NF4), which is noticeably less exact.",
      "of VRAM, with most of the model waiting in RAM. That is slow, and needs the RAM.",
      "of RAM. A CPU takes far longer than a GPU."};
  return "By the memory forecast, a LoRA trains in as little as " + gib_text(offer.gib) + ' ' +
         ways.at(static_cast<std::size_t>(offer.fit));
}

}  // namespace

QString model_name(const fs::path& model) {
  if (model.parent_path().filename() != "snapshots") return to_qt(model.filename());
  return to_qt(model.parent_path().parent_path().filename()).section("--", -1);
}

ModelList::ModelList(Studio& studio, std::function<void(const ModelSettings&)> choose)
    : choose_(std::move(choose)), refresher_(new WhenVisible(this, [this, &studio] {
        reader_.replace(
            [&studio, projects = studio.preferences.recent_projects()] { return survey(studio, projects); },
            [this](Findings found) {
              findings_ = std::move(found);
              show_entries();
            },
            [this](const QString& problem) { machine_->setText(problem); });
      })) {
  set_look(this, "card");
  set_look(table_, "dense");
  table_->setCursor(Qt::PointingHandCursor);
  table_->setTextElideMode(Qt::ElideMiddle);
  table_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  table_->setMinimumHeight(80);
  table_->header()->setStretchLastSection(false);
  table_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
  table_->header()->setSectionResizeMode(0, QHeaderView::Stretch);
  setLayout(padded(column({heading_, machine_, {table_, 1}}, small_gap), page_margin));

  for (const auto signal : {&QTreeWidget::itemClicked, &QTreeWidget::itemActivated})
    connect(table_, signal, this, [this](const QTreeWidgetItem* item) { take(entry_of(item)); });
  add_context_menu(table_, [this](QMenu& menu) { fill_menu(menu); });
  connect(&studio, &Studio::recent_projects_changed, refresher_, &WhenVisible::request);
}

ModelList::Findings ModelList::survey(const Studio& studio, const std::vector<fs::path>& projects) {
  Findings found{studio.find_machine()};
  std::vector<Entry> offered;
  for (const ModelOffer& offer : models_that_fit(found.machine)) {
    const ModelSettings model{.path = offer.hub_id};
    offered.push_back({model, offer.family, offer, studio.engine.family(model) != nullptr});
  }
  std::map<Medium, std::size_t> counts;
  for (const fs::path& file : projects) {
    Entry recent;
    try {
      recent.model = load_project(file).settings.model;
    } catch (const InputError&) {
      continue;  // Opening the project says what is wrong with it.
    }
    const auto is_same = [&](const Entry& other) { return other.model.path == recent.model.path; };
    if (std::ranges::any_of(found.entries, is_same) || std::ranges::any_of(offered, is_same)) continue;
    recent.family = studio.engine.family(recent.model);
    if (recent.family != nullptr && ++counts[recent.family->medium] <= most_recent_models)
      found.entries.push_back(recent);
  }
  found.entries.insert(found.entries.end(), offered.begin(), offered.end());
  return found;
}

void ModelList::show_medium(Medium medium) {
  if (std::exchange(medium_, medium) != medium && findings_) show_entries();
}

void ModelList::show_entries() {
  const Machine& machine = findings_->machine;
  const QString memory = to_qt(readable_bytes(machine.bytes));
  heading_->setText(machine.gpu.empty() ? "Models that fit this computer" : "Models that fit your GPU");
  machine_->setText(!machine.gpu.empty() ? to_qt(machine.gpu) + ", " + memory
                    : !machine.warning.empty()
                        ? to_qt(machine.warning)
                        : "No NVIDIA GPU was found. The CPU trains, in " + memory + " of RAM.");
  set_look(machine_, machine.warning.empty() ? "muted" : "warning");
  table_->clear();
  for (int index = 0; const Entry& entry : findings_->entries) {
    const int place = index++;
    if (entry.family->medium != medium_) continue;
    const QStringList cells =
        entry.offer ? QStringList{to_qt(entry.offer->title), need_text(*entry.offer),
                                  entry.at_hand ? "Downloaded" : gib_text(entry.offer->download_gib)}
                    : QStringList{model_name(entry.model.path), "", "Recent"};
    auto* item = new QTreeWidgetItem(table_, cells);
    item->setData(0, Qt::UserRole, place);
    item->setIcon(0, !entry.offer    ? themed_icon("clock-history", &Colours::muted)
                     : entry.at_hand ? themed_icon("check-circle-fill", &Colours::good)
                                     : themed_icon("download", &Colours::accent));
    item->setToolTip(0, plain_tooltip(readable_path(entry.model.path)));
    if (entry.offer) item->setToolTip(1, plain_tooltip(fit_in_words(*entry.offer)));
  }
}

const ModelList::Entry& ModelList::entry_of(const QTreeWidgetItem* item) const {
  return findings_->entries.at(item->data(0, Qt::UserRole).toUInt());
}

void ModelList::take(const Entry& entry) {
  const auto choose = [this, model = entry.model] { choose_(model); };
  if (entry.at_hand) return choose();
  // Where a single click activates too, both signals come.
  if (QApplication::activeModalWidget() != nullptr) return;
  const ModelOffer& offer = *entry.offer;
  ask(this, "Download " + to_qt(offer.title) + '?',
      "It is about " + gib_text(offer.download_gib) + ", from " + to_qt(offer.hub_id) +
          " on Hugging Face, where its licence is.\n\n" + fit_in_words(offer),
      {{"Download", choose}, {"Cancel", {}}});
}

void ModelList::fill_menu(QMenu& menu) {
  const Entry entry = entry_of(table_->currentItem());
  const fs::path& path = entry.model.path;
  menu.addAction(entry.at_hand ? "Use this model" : "Download…", this, [this, entry] { take(entry); });
  menu.addAction(path.is_absolute() ? "Copy the path" : "Copy the Hugging Face id",
                 [path] { copy_to_clipboard(to_qt(path)); });
  if (path.is_absolute()) menu.addAction("Open its folder", [path] { open_outside(path.parent_path()); });
}

}  // namespace halftune
