#include <QFileInfo>

#include "run/check_totals.h"
#include "ui/common/text.h"
#include "ui/dataset/dataset_page.h"
#include "ui/dataset/example_views.h"
#include "ui/dataset/panel_splitter.h"

namespace halftune {
namespace {

// A message about a bad record begins with its file, and then a colon or a comma. Empty for any other.
fs::path file_at_fault(const QString& message, const Settings& settings) {
  for (const DatasetSettings& dataset : settings.datasets) {
    const QString path = to_qt(dataset.path);
    if (!message.startsWith(path)) continue;
    for (qsizetype end = path.size(); end < message.size(); ++end) {
      if ((message[end] == ':' || message[end] == ',') && QFileInfo(message.left(end)).isFile())
        return to_path(message.left(end));
    }
  }
  return {};
}

class TextPage final : public DatasetPage {
 public:
  explicit TextPage(Studio& studio)
      : DatasetPage(studio, "examples", {"All examples", "Trained on", "Validation", "Longest first"}) {
    QWidget* list_card = card(column({list_}), gap);
    QWidget* details = new ExampleDetails(*examples_, *list_);
    for (QWidget* half : {list_card, details})
      half->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    lay_out(new PanelSplitter(studio.preferences, "text-panels", Qt::Horizontal, list_card, details,
                              {1000, 1000}),
            list_, "card-text", nullptr, make_system_field(studio, *examples_, *list_));

    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(examples_, &QAbstractItemModel::modelReset, refresher, &WhenVisible::request);
    connect(&studio.check, &ProjectCheck::changed, refresher, &WhenVisible::request);
  }

 private:
  void filter(int kind, const QString& words) override {
    list_->start_at_the_top();
    examples_->filter(static_cast<ExampleFilter>(kind), words);
  }

  QString summary_of(const CheckReport& report) const {
    const TextTotals totals = text_totals(report);
    const std::int64_t all = std::ssize(report.texts);
    const int shown = examples_->rowCount();
    QStringList parts{(shown < all ? readable_count(shown) + " of " : "") +
                      counted(all, example_noun(studio_.document.settings()))};
    if (totals.held_out > 0) parts << readable_count(totals.held_out) + " for validation";
    parts << counted(totals.tokens, "token") + ", " + readable_count(totals.trained_tokens) + " trained on";
    return parts.join(" · ");
  }

  void show_problem(const QString& problem) {
    const fs::path file = file_at_fault(problem, studio_.document.settings());
    if (file.empty())
      return show_message("The examples cannot be shown", problem, studio_.way_to_settings(problem));
    show_message("The text cannot be used", QString(problem).remove(to_qt(file.parent_path()) + '/'),
                 {"Open the file", [file] { open_outside(file); }});
  }

  void refresh() {
    const CheckReport* report = examples_->report();
    summary_->set_text(report != nullptr && !report->texts.empty() ? summary_of(*report) : "");
    if (!studio_.check.problem().isEmpty()) return show_problem(studio_.check.problem());
    if (report == nullptr) return show_message("Reading the text…", {});
    if (report->awaits_download()) {
      return show_message("The model is not here yet",
                          "Its tokenizer decides what it sees. It is downloaded when training starts.");
    }
    if (examples_->rowCount() > 0) return body_->show_content();
    show_message("No example matches", {}, {"Show all examples", [this] { show_all(); }});
  }

  ExampleModel* examples_ = new ExampleModel(studio_, this);
  ExampleList* list_ = new ExampleList(*examples_);
};

}  // namespace

QWidget* make_text_page(Studio& studio) { return new TextPage(studio); }

}  // namespace halftune
