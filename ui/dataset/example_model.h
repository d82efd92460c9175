#pragma once

#include <QAbstractListModel>
#include <QStringList>

#include "ui/state/studio.h"

namespace halftune {

enum class ExampleFilter { all, trained_on, held_out, longest_first };

// The examples that the last check found, as far as they pass the filter and the search.
class ExampleModel final : public QAbstractListModel {
 public:
  ExampleModel(const Studio& studio, QObject* parent);

  // The rows follow once they have been found, in the background.
  void filter(ExampleFilter kind, const QString& search);
  const QStringList& words() const { return words_; }

  // What the rows are from. May be null.
  const CheckReport* report() const { return report_.get(); }
  const CheckedText& example(int row) const { return report_->texts.at(rows_.at(row)); }
  // The number of the row's example in the report, and back. An example that is not shown has the row -1.
  std::size_t number_at(int row) const { return rows_.at(row); }
  int row_of(std::size_t number) const;

  // "chats/june.jsonl, line 12"
  QString place_of(const CheckedText& example) const;

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;

 private:
  void follow_check();
  void find_rows();
  void take(std::shared_ptr<const CheckReport> report, std::vector<std::size_t> rows);

  const Studio& studio_;
  ExampleFilter kind_ = ExampleFilter::all;
  QStringList words_;
  std::shared_ptr<const CheckReport> newest_;
  std::shared_ptr<const CheckReport> report_;
  std::vector<std::size_t> rows_;
  Background finder_;
};

// "54 tokens, 20 trained on · 2 repeats"
QString example_facts(const CheckedText& example);

}  // namespace halftune
