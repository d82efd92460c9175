#include "ui/training/dtype_tree.h"

#include <QHeaderView>
#include <QTreeWidgetItemIterator>
#include <set>

#include "run/check_totals.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr int module_role = Qt::UserRole;
constexpr int override_column = 7;

QStringList state_cells(const QString& name, const ModuleState& state) {
  return {name,
          state.trainable ? "trainable" : "frozen",
          to_qt(state.storage),
          to_qt(state.compute),
          state.gradient.empty() ? "–" : to_qt(state.gradient),
          to_qt(state.device),
          to_qt(readable_bytes(state.bytes))};
}

// A quantised module always has norms and biases that are not, so "mixed" would say too little.
std::string storage_of_all(const std::vector<ModuleState>& blocks) {
  std::set<std::string> quantised;
  std::set<std::string> floating;
  for (const ModuleState& block : blocks)
    (parse_choice<Quantisation>(block.storage) ? quantised : floating).insert(block.storage);
  std::vector<std::string> names(quantised.begin(), quantised.end());
  if (!floating.empty()) names.push_back(floating.size() == 1 ? *floating.begin() : "mixed");
  return join(names, " + ");
}

ModuleState summed(const std::vector<ModuleState>& blocks) {
  ModuleState sum = blocks.front();
  for (const ModuleState& block : std::span(blocks).subspan(1)) {
    for (const auto field : {&ModuleState::compute, &ModuleState::gradient, &ModuleState::device}) {
      if ((sum.*field).empty()) sum.*field = block.*field;
      if (!(block.*field).empty() && sum.*field != block.*field) sum.*field = "mixed";
    }
    sum.bytes += block.bytes;
  }
  sum.storage = storage_of_all(blocks);
  return sum;
}

QTreeWidgetItem* module_item(const QStringList& cells, const std::string& module, bool added) {
  auto* item = new QTreeWidgetItem(cells);
  item->setToolTip(0, to_qt(module));
  // What is added to a module has no precision of its own to override.
  if (!added) item->setData(0, module_role, to_qt(module));
  return item;
}

}  // namespace

DtypeTree::DtypeTree(Studio& studio)
    : studio_(studio),
      tree_(table_view("Precision", {"Module", "Weights", "Storage", "Compute", "Gradient", "Device", "Size",
                                     "Next run"})) {
  tree_->setRootIsDecorated(true);
  tree_->setIndentation(14);
  tree_->header()->setSectionResizeMode(QHeaderView::ResizeToContents);
  tree_->setMinimumHeight(70);
  set_look(tree_, "dense");
  override_->addItem("as planned");
  for (const std::string_view name : spellings(Precision{})) override_->addItem(to_qt(std::string(name)));
  set_look(override_, "dense");
  setLayout(column({card(
      column({row({label("Precision", "strong"), free_space, hint_, override_}), {tree_, 1}}, 2), gap)}));
  connect(tree_, &QTreeWidget::currentItemChanged, this, &DtypeTree::show_overrides);
  connect(override_, &QComboBox::activated, this, &DtypeTree::set_override);
  connect(&studio.document, &ProjectDocument::changed, this, &DtypeTree::show_overrides);
}

void DtypeTree::refresh() {
  const std::vector<ModuleState>& modules = studio_.run.log().modules;
  const auto& report = studio_.check.report();
  const std::vector<PlannedPrecision> planned = report ? report->precision : std::vector<PlannedPrecision>();
  std::string source = "of ";
  for (const ModuleState& state : modules)
    source += state_cells(to_qt(state.module), state).join(' ').toStdString();
  for (const PlannedPrecision& rule : planned) {
    if (rule.module.find('.') == std::string::npos) source += rule.module + rule.storage_name();
  }
  if (std::exchange(built_from_, source) != source) rebuild(modules, planned);
}

void DtypeTree::rebuild(const std::vector<ModuleState>& modules,
                        const std::vector<PlannedPrecision>& planned) {
  const QString chosen = to_qt(chosen_module());
  tree_->clear();
  std::map<std::pair<bool, std::string>, std::vector<ModuleState>> by_component;
  for (const ModuleState& state : modules) {
    by_component[{!state.trainable, split(state.module, '.').front()}].push_back(state);
  }
  const TaskKind task = studio_.run.log().project.settings.task;
  const bool trains_additions = trains_adapter(task) || task == TaskKind::embedding;
  std::set<std::string> loaded;
  for (const auto& [key, blocks] : by_component) {
    const auto& [frozen, component] = key;
    const bool added = !frozen && trains_additions;
    if (!added) loaded.insert(component);
    QTreeWidgetItem* parent = module_item(
        state_cells(
            to_qt(component) + (added ? " " + to_qt(result_title(studio_.run.log().project.settings)) : ""),
            summed(blocks)),
        component, added);
    tree_->addTopLevelItem(parent);
    for (const ModuleState& block : blocks) {
      if (block.module == component) continue;
      parent->addChild(module_item(state_cells(to_qt(block.module.substr(component.size() + 1)), block),
                                   block.module, added));
    }
  }
  for (const PlannedPrecision& rule : planned) {
    if (rule.module.find('.') != std::string::npos || loaded.contains(rule.module)) continue;
    QTreeWidgetItem* item = module_item({to_qt(rule.module), "not loaded", to_qt(rule.storage_name()),
                                         to_qt(name_of(rule.compute)), "–", "–", "–"},
                                        rule.module, false);
    item->setToolTip(
        1, plain_tooltip("It holds no tensors during a step. This is its plan: " + to_qt(rule.reason)));
    tree_->addTopLevelItem(item);
  }
  for (QTreeWidgetItemIterator item(tree_); *item != nullptr && !chosen.isEmpty(); ++item) {
    if ((*item)->data(0, module_role) == chosen) tree_->setCurrentItem(*item);
  }
  show_overrides();
}

std::string DtypeTree::chosen_module() const {
  const QTreeWidgetItem* item = tree_->currentItem();
  return item == nullptr ? "" : item->data(0, module_role).toString().toStdString();
}

void DtypeTree::show_overrides() {
  const auto& overrides = studio_.document.settings().precision.overrides;
  for (QTreeWidgetItemIterator item(tree_); *item != nullptr; ++item) {
    const auto found = overrides.find((*item)->data(0, module_role).toString().toStdString());
    (*item)->setText(override_column, found == overrides.end() ? "" : to_qt(name_of(found->second)));
  }
  const auto found = overrides.find(chosen_module());
  const bool possible = studio_.shows_own_run() && !chosen_module().empty();
  override_->setCurrentIndex(found == overrides.end() ? 0 : static_cast<int>(found->second) + 1);
  override_->setEnabled(possible);
  hint_->setText(possible ? "In the next run" : "Select a module to override it");
}

void DtypeTree::set_override(int choice) {
  studio_.document.edit("Overrides", [&, module = chosen_module()](Settings& settings) {
    settings.precision.overrides.erase(module);
    if (choice > 0) settings.precision.overrides[module] = static_cast<Precision>(choice - 1);
  });
}

}  // namespace halftune
