#include <QCheckBox>
#include <algorithm>

#include "run/check_totals.h"
#include "ui/common/answer_list.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/previews/image_viewer.h"
#include "ui/previews/preview_grid.h"
#include "ui/previews/step_panel.h"
#include "ui/previews/trial_panel.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

class PreviewsPage final : public QWidget {
 public:
  explicit PreviewsPage(Studio& studio) : studio_(studio) {
    step_ = new StepPanel(studio, [this](std::int64_t step) { grid_->go_to(step); });
    trial_ = new TrialPanel(
        studio, [this](const PreviewEvent& tried) { show_trial(tried); },
        [this](const std::vector<PreviewEvent>& turns, bool reveals) { show_chat(turns, reveals); });
    compare_->setChecked(true);
    compare_->setToolTip("Drag the divider to compare this step with the first preview");
    QPushButton* full_size =
        icon_button("Show at full size", "arrows-fullscreen", [this] { viewer_->open_full_size(); });
    image_card_ = card(column({row({{prompt_, 1}, compare_, full_size}), {viewer_, 1}}));
    QWidget* side = holder(column({{image_card_, 1}, {answer_card_, 1}, step_}));
    QWidget* table = card(column({grid_}), gap);
    for (QWidget* half : {table, side}) half->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    body_ = new Placeholder(
        holder(column({{row({{table, 6}, {side, 5}}), 1}, trial_})), "eye",
        button("Go to training", {}, [&studio] { Q_EMIT studio.page_wanted(Page::training); }));
    setLayout(page_layout("Previews", name_, {folder_}, {{body_, 1}}));
    setFocusProxy(body_);
    body_->lead_focus_to(grid_);

    connect(grid_, &QTableWidget::currentCellChanged, this, &PreviewsPage::show_current);
    connect(grid_, &QTableWidget::cellActivated, viewer_, [this] {
      if (viewer_->isVisible()) viewer_->open_full_size();
    });
    connect(grid_, &QTableWidget::cellClicked, this, &PreviewsPage::show_current);
    connect(compare_, &QCheckBox::toggled, this, &PreviewsPage::show_current);
    connect(&studio.run, &RunSession::replaced, this, [this] {
      grid_->forget();
      viewer_->forget();
      compare_->setChecked(true);
    });
    connect(&studio, &Studio::step_wanted, grid_, &PreviewGrid::go_to);
    connect(&studio.run, &RunSession::log_changed, new WhenVisible(this, [this] { refresh(); }),
            &WhenVisible::request);
  }

 private:
  void refresh() {
    const RunLog& log = studio_.run.log();
    const bool any = !log.previews.empty() || !log.checkpoints.empty();
    name_->set_text(log.exists() ? to_qt(log.project.settings.output.name) : "");
    folder_->setVisible(any);
    if (!any)
      return body_->show_message("No previews yet",
                                 "They appear here with the saved steps, as a run goes on.");
    image_card_->setVisible(!shows_text());
    answer_card_->setVisible(shows_text());
    viewer_->expect_source(to_qt(preview_source(log.project.settings)));
    body_->show_content();
    const std::int64_t step = step_in_view();
    // The grid may have another step in the same cell. A try stays in view otherwise.
    if (grid_->show_run(log) && (!shows_trial_ || step != step_in_view())) show_current();
    step_->show_step(step_in_view());
    trial_->refresh();
  }

  std::int64_t step_in_view() const {
    return grid_->currentRow() < 0 ? 0 : grid_->step_at(grid_->currentRow());
  }
  bool shows_text() const { return studio_.run.log().medium == Medium::text; }

  TitledImage image_in(int row) const {
    return {grid_->file_at(row, grid_->currentColumn()), step_title(grid_->step_at(row))};
  }

  // A saved step may have none of its own.
  fs::path nearest_preview(int row) const {
    while (row > 0 && image_in(row).path.empty()) --row;
    return image_in(row).path;
  }

  void show_current() {
    const int row = grid_->currentRow();
    if (row < 0 || row >= grid_->rowCount()) return;
    shows_text() ? show_answer(row) : show_image(row);
    shows_trial_ = false;
    step_->show_step(step_in_view());
    trial_->show_step(step_in_view(), grid_->current_prompt(),
                      studio_.run.log().project.settings.preview.seed + grid_->currentColumn(),
                      nearest_preview(row));
  }

  void show_answer(int row) {
    const auto& previews = studio_.run.log().previews;
    const std::int64_t step = grid_->step_at(row);
    std::vector<PreviewEvent> chosen;
    if (previews.contains(step)) {
      std::ranges::copy_if(previews.at(step), std::back_inserter(chosen), [&](const PreviewEvent& preview) {
        return preview.path == grid_->file_at(row, grid_->currentColumn());
      });
    }
    answers_->show_answers(chosen, tuned_title(step));
  }

  void show_image(int row) {
    int first = 0;
    while (first < row && image_in(first).path.empty()) ++first;
    compare_->setEnabled(first < row);
    viewer_->show_images(image_in(row),
                         first < row && compare_->isChecked() ? image_in(first) : TitledImage());
    prompt_->set_text(grid_->current_prompt());
  }

  // Returns its title. The user may have gone to another step meanwhile.
  QString reveal_trial(std::int64_t step) {
    grid_->go_to(step);
    shows_trial_ = true;
    return "Your try of step " + readable_count(step);
  }

  void show_chat(const std::vector<PreviewEvent>& turns, bool reveals) {
    if (turns.empty()) return show_current();
    if (reveals || shows_trial_)
      answers_->show_answers(turns, reveal_trial(turns.front().step), /*follows_end=*/true);
  }

  void show_trial(const PreviewEvent& tried) {
    const TitledImage image{tried.path, reveal_trial(tried.step)};
    viewer_->show_images(image);
    compare_->setEnabled(false);
    prompt_->set_text(to_qt(image.path.filename()));
  }

  Studio& studio_;
  ElidedLabel* name_ = new ElidedLabel("muted");
  QPushButton* folder_ =
      button("Open the folder", "folder2-open", [this] { open_outside(studio_.run.log().output().folder); });
  PreviewGrid* grid_ = new PreviewGrid;
  ElidedLabel* prompt_ = new ElidedLabel("strong");
  QCheckBox* compare_ = new QCheckBox("Compare");
  ImageViewer* viewer_ = new ImageViewer;
  QWidget* image_card_;
  AnswerList* answers_ = new AnswerList;
  QWidget* answer_card_ = card(column({answers_}));
  StepPanel* step_;
  TrialPanel* trial_;
  bool shows_trial_ = false;
  Placeholder* body_;
};

}  // namespace

QWidget* make_previews_page(Studio& studio) { return new PreviewsPage(studio); }

}  // namespace halftune
