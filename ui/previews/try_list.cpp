#include "ui/previews/try_list.h"

#include <QDateTime>
#include <QHeaderView>
#include <algorithm>

#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int strength_column = 3;

template <typename Number>
QString span_text(const std::vector<Number>& numbers) {
  const auto [least, most] = std::ranges::minmax(numbers);
  return to_qt(least == most ? concat(least) : concat(least, " to ", most));
}

QString try_details(const KeptTry& tried) {
  const PreviewSettings& preview = tried.preview;
  QStringList parts{QDateTime::fromMSecsSinceEpoch(tried.made_at).toString("yyyy-MM-dd hh:mm")};
  if (tried.kind == TryKind::chat) {
    parts << counted(std::ssize(tried.turns), "turn")
          << "temperature " + QString::number(preview.temperature);
    return parts.join(" · ");
  }
  if (tried.kind == TryKind::grid) parts << "grid of " + readable_count(std::ssize(tried.images));
  if (preview.guidance) parts << "CFG " + QString::number(*preview.guidance);
  return parts.join(" · ");
}

void describe_try(QTreeWidgetItem& item, const KeptTry& tried) {
  item.setText(0, to_qt(tried.prompt).simplified().left(300) + '\n' + try_details(tried));
  item.setText(1, span_text(tried.axes.steps));
  item.setText(2, QString::number(tried.preview.seed));
  item.setText(strength_column, span_text(tried.axes.strengths));
  item.setToolTip(0, plain_tooltip(to_qt(tried.prompt)));
  const fs::path first = tried.images.empty() ? fs::path() : tried.images.front();
  item.setData(0, tile_image, to_qt(tried.sheet.empty() ? first : tried.sheet));
}

}  // namespace

TryList::TryList() {
  set_up_table(this, "Past tries", {"Prompt", "Step", "Seed", "Strength"});
  set_look(this, "bare");
  setItemDelegateForColumn(0, first_cell_);
  header()->setStretchLastSection(false);
  header()->setSectionResizeMode(0, QHeaderView::Stretch);
  for (int column = 1; const int width : {100, 70, 80}) setColumnWidth(column++, width);
}

void TryList::show_tries(const std::vector<KeptTry>& tries, bool with_strengths) {
  const fs::path chosen = current() == nullptr ? fs::path() : current()->record;
  const int nearest = std::max(0, currentIndex().row());
  const QSignalBlocker quiet(this);
  tries_ = tries;
  setColumnHidden(strength_column, !with_strengths);
  while (topLevelItemCount() > std::ssize(tries_)) delete topLevelItem(topLevelItemCount() - 1);
  for (int row = 0; row < std::ssize(tries_); ++row) {
    if (row == topLevelItemCount()) addTopLevelItem(new QTreeWidgetItem);
    QTreeWidgetItem& item = *topLevelItem(row);
    describe_try(item, tries_[row]);
    if (tries_[row].kind == TryKind::chat && item.icon(0).isNull())
      item.setIcon(0, themed_icon("chat-left-text", &Colours::muted));
  }
  const bool is_left = std::ranges::count(tries_, chosen, &KeptTry::record) > 0;
  is_left ? go_to(chosen) : setCurrentItem(topLevelItem(std::min(nearest, topLevelItemCount() - 1)));
}

void TryList::go_to(const fs::path& record) {
  const auto found = std::ranges::find(tries_, record, &KeptTry::record);
  if (found != tries_.end()) setCurrentItem(topLevelItem(static_cast<int>(found - tries_.begin())));
}

const KeptTry* TryList::current() const {
  const int row = currentIndex().row();
  return row >= 0 && row < std::ssize(tries_) ? &tries_[row] : nullptr;
}

}  // namespace halftune
