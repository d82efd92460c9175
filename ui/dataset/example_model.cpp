#include "ui/dataset/example_model.h"

#include <QStringMatcher>
#include <algorithm>
#include <tuple>
#include <utility>

#include "base/files.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

bool holds_every_word(const CheckedText& example, const std::vector<QStringMatcher>& words) {
  if (words.empty()) return true;
  const QString text =
      to_qt(example.text) + ' ' + to_qt(example.rejected.value_or("")) + ' ' + to_qt(example.path.filename());
  return std::ranges::all_of(words, [&](const QStringMatcher& word) { return word.indexIn(text) >= 0; });
}

std::vector<std::size_t> matching_examples(const std::vector<CheckedText>& examples, ExampleFilter kind,
                                           const QStringList& words, const std::stop_token& stop) {
  std::vector<QStringMatcher> matchers;
  for (const QString& word : words) matchers.emplace_back(word, Qt::CaseInsensitive);
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < examples.size() && !stop.stop_requested(); ++number) {
    const CheckedText& example = examples[number];
    if (kind == (example.held_out ? ExampleFilter::trained_on : ExampleFilter::held_out)) continue;
    if (holds_every_word(example, matchers)) numbers.push_back(number);
  }
  // The report has the held-out ones last.
  std::ranges::sort(numbers, {}, [&](std::size_t number) {
    const CheckedText& example = examples[number];
    return std::tuple(kind == ExampleFilter::longest_first ? -example.tokens : 0,
                      std::string_view(example.path.native()), example.line, number);
  });
  return numbers;
}

}  // namespace

QString example_facts(const CheckedText& example) {
  QStringList facts{counted(example.tokens, "token") + ", " + readable_count(example.trained_tokens) +
                    (example.held_out ? " measured" : " trained on")};
  if (example.repeats > 1 && !example.held_out) facts << counted(example.repeats, "repeat");
  return facts.join(" · ");
}

ExampleModel::ExampleModel(const Studio& studio, QObject* parent)
    : QAbstractListModel(parent), studio_(studio) {
  connect(&studio.check, &ProjectCheck::changed, this, &ExampleModel::follow_check);
}

void ExampleModel::follow_check() {
  if (std::exchange(newest_, studio_.check.report()) != studio_.check.report()) find_rows();
}

void ExampleModel::filter(ExampleFilter kind, const QString& search) {
  kind_ = kind;
  words_ = search.split(' ', Qt::SkipEmptyParts);
  find_rows();
}

void ExampleModel::find_rows() {
  finder_.cancel();
  if (!newest_) return take(nullptr, {});
  finder_.append(
      [report = newest_, kind = kind_, words = words_](const std::stop_token& stop) {
        return matching_examples(report->texts, kind, words, stop);
      },
      [this](std::vector<std::size_t> rows) { take(newest_, std::move(rows)); });
}

void ExampleModel::take(std::shared_ptr<const CheckReport> report, std::vector<std::size_t> rows) {
  beginResetModel();
  report_ = std::move(report);
  rows_ = std::move(rows);
  endResetModel();
}

int ExampleModel::row_of(std::size_t number) const {
  const auto found = std::ranges::find(rows_, number);
  return found == rows_.end() ? -1 : static_cast<int>(found - rows_.begin());
}

QString ExampleModel::place_of(const CheckedText& example) const {
  fs::path name = example.path.filename();
  for (const DatasetSettings& dataset : studio_.document.settings().datasets) {
    if (lies_inside(example.path, dataset.path)) name = example.path.lexically_relative(dataset.path);
  }
  return to_qt(name) + ", line " + QString::number(example.line);
}

int ExampleModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

QVariant ExampleModel::data(const QModelIndex& index, int role) const {
  if (role != Qt::AccessibleTextRole) return {};
  const CheckedText& shown = example(index.row());
  return place_of(shown) + (shown.held_out ? ", validation: " : ": ") + to_qt(shown.prompt);
}

}  // namespace halftune
