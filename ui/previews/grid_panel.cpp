#include "ui/previews/grid_panel.h"

#include <QDir>

#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* grid_topic = "grid";

}  // namespace

GridPanel::GridPanel(Studio& studio, TrialPanel& trial) : studio_(studio), trial_(trial) {
  setLayout(column(
      {row({label("Steps", "small"), {steps_, 5}, strengths_title_, {strengths_, 3}, generate_, save_}),
       {body_, 1}}));
  body_->lead_focus_to(table_);
  for (QLineEdit* field : {steps_, strengths_}) {
    connect(field, &QLineEdit::returnPressed, this, [this] {
      if (!trial_.is_generating()) generate_->click();
    });
  }
  start_over();
}

void GridPanel::start_over() {
  steps_->clear();
  strengths_->clear();
  studio_.notices.withdraw(grid_topic);
  show_grid(nullptr);
}

std::vector<std::int64_t> GridPanel::saved() const {
  std::vector<std::int64_t> steps;
  for (const auto& [step, checkpoint] : studio_.run.log().checkpoints) steps.push_back(step);
  return steps;
}

void GridPanel::refresh() {
  const RunLog& log = studio_.run.log();
  steps_->setPlaceholderText(to_qt(join(usual_steps(saved()), ", ")));
  strengths_title_->setVisible(has_strength(log.project.settings.task));
  strengths_->setVisible(has_strength(log.project.settings.task));
  generate_->setText(trial_.is_generating() ? "Stop" : "Generate the grid");
  generate_->setEnabled(trial_.is_generating() || (trial_.has_the_machine() && !log.checkpoints.empty()));
}

void GridPanel::show_grid(const KeptTry* grid) {
  const fs::path record = grid == nullptr ? fs::path() : grid->record;
  // The name of one that was deleted comes again.
  if (std::exchange(record_, record) != record) table_->forget();
  sheet_ = grid == nullptr ? fs::path() : grid->sheet;
  save_->setEnabled(!sheet_.empty());
  if (grid == nullptr) {
    return body_->show_message("No grid yet",
                               "It shows the prompt and seed below at several saved steps and strengths.");
  }
  table_->show_table(grid_table(*grid, studio_.run.log().project.settings), /*follows_newest=*/false);
  body_->show_content();
}

void GridPanel::generate() try {
  studio_.notices.withdraw(grid_topic);
  trial_.generate_grid(parse_grid_axes(steps_->text().toStdString(), strengths_->text().toStdString(),
                                       saved(), studio_.run.log().project.settings.task));
} catch (const InputError& refusal) {
  studio_.notices.post({.topic = grid_topic, .text = refusal.what()});
}

void GridPanel::save_sheet() {
  const auto copy = [this, sheet = sheet_](const fs::path& out) {
    studio_.edits.writer.append(
        [sheet, out] { write_atomically(out, read_file(sheet)); },
        [this, out] {
          studio_.notices.post({grid_topic,
                                Mood::good,
                                "Saved the contact sheet as " + readable_path(out),
                                {{"Open it", [out] { open_outside(out); }}}});
        },
        [this](const QString& problem) { studio_.notices.post({.topic = grid_topic, .text = problem}); });
  };
  choose_new_file(this, "Save the contact sheet", to_path(QDir::homePath()) / sheet_.filename(), ".png",
                  copy);
}

}  // namespace halftune
