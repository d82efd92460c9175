#include <QShortcut>
#include <algorithm>

#include "run/check_totals.h"
#include "ui/common/context_menu.h"
#include "ui/common/text.h"
#include "ui/previews/grid_panel.h"
#include "ui/previews/result_view.h"
#include "ui/previews/step_panel.h"
#include "ui/previews/try_list.h"
#include "ui/previews/view_tabs.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

// It changes whenever the table of previews would.
std::size_t news_of(const RunLog& log) {
  std::size_t events = log.checkpoints.size();
  for (const auto& [step, previews] : log.previews) {
    for (const PreviewEvent& preview : previews) events += preview.score ? 2 : 1;
  }
  return events;
}

class ResultsPage final : public QWidget {
 public:
  explicit ResultsPage(Studio& studio) : studio_(studio) {
    grid_ = new GridPanel(studio, *trial_);
    tabs_->add("Previews", previews_);
    grid_tab_ = tabs_->add("Grid", grid_);
    tries_tab_ = tabs_->add("Tries", tries_body_);
    QWidget* side = holder(column({{view_, 1}, step_}));
    for (QWidget* half : {static_cast<QWidget*>(tabs_), side})
      half->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    set_look(show_suggested_, "link");
    body_ = new Placeholder(
        holder(column({suggestion_, {row({{tabs_, 11}, {side, 10}}), 1}, trial_})), "eye",
        button("Go to training", {}, [&studio] { Q_EMIT studio.page_wanted(Page::training); }));
    setLayout(page_layout("Results", name_, {folder_}, {{body_, 1}}));
    pass_focus(this, body_);
    tries_body_->lead_focus_to(tries_);

    for (PreviewGrid* table : {previews_, grid_->table()}) {
      connect(table, &QTableWidget::currentCellChanged, this, &ResultsPage::show_current);
      connect(table, &QTableWidget::cellClicked, this, &ResultsPage::show_current);
      connect(table, &QTableWidget::cellActivated, view_, &ResultView::open_full_size);
    }
    connect(tries_, &QTreeWidget::currentItemChanged, this, &ResultsPage::show_current);
    connect(tries_, &QTreeWidget::itemClicked, this, &ResultsPage::show_current);
    connect(tries_, &QTreeWidget::itemActivated, this, &ResultsPage::open_try);
    connect(new QShortcut(QKeySequence::Delete, tries_, nullptr, nullptr, Qt::WidgetShortcut),
            &QShortcut::activated, this, &ResultsPage::offer_to_delete_try);
    for (QWidget* list : std::initializer_list<QWidget*>{previews_, grid_->table(), tries_}) {
      add_context_menu(list, [this](QMenu& menu) {
        show_current();
        fill_menu(menu);
      });
    }
    add_context_menu(view_->viewer(), [this](QMenu& menu) { fill_menu(menu); });
    connect(&studio.run, &RunSession::replaced, this, &ResultsPage::start_over);
    connect(&studio, &Studio::step_wanted, this, [this](std::int64_t step) {
      awaits_pick_ = false;
      raise_view(previews_);
      go_to(step);
    });
    connect(&studio.run, &RunSession::log_changed, new WhenVisible(this, [this] { refresh(); }),
            &WhenVisible::request);
  }

 private:
  void start_over() {
    news_ = 0;
    shows_trial_ = false;
    awaits_pick_ = true;
    previews_->forget();
    grid_->start_over();
    tries_->forget_thumbnails();
    view_->start_over();
    raise_view(previews_);
    shelf_.follow_run(/*again=*/true);
  }

  void refresh() {
    const RunLog& log = studio_.run.log();
    const bool any = !log.previews.empty() || !log.checkpoints.empty();
    name_->set_text(log.exists() ? to_qt(log.project.settings.output.name) : "");
    folder_->setVisible(any);
    if (!any)
      return body_->show_message("No results yet",
                                 "Previews appear here with the saved steps, as a run goes on.");
    shelf_.follow_run();
    view_->expect(log.medium, to_qt(preview_source(log.project.settings)));
    grid_tab_->setVisible(log.medium == Medium::images);
    raise_view(tabs_->in_front());
    suggestion_->setVisible(log.suggestion.has_value());
    if (const auto& suggestion = log.suggestion) {
      suggestion_text_->setText(to_qt(suggestion->reason + " " + suggestion->trust));
      show_suggested_->setText("Show step " + readable_count(suggestion->step));
    }
    if (const std::size_t news = news_of(log); std::exchange(news_, news) != news) {
      previews_->show_table(preview_table(log), /*follows_newest=*/!shows_trial_);
      if (!shows_trial_) show_current();
    }
    show_marks();
    trial_->refresh();
  }

  // A run opens on its starred step.
  void show_marks() {
    for (PreviewGrid* table : {previews_, grid_->table()})
      table->label_rows(studio_.run.log(), shelf_.pick());
    if (awaits_pick_ && shelf_.pick() != 0 && previews_->rowCount() > 0) {
      awaits_pick_ = false;
      if (studio_.run.shown_state() == RunState::idle && shelf_.pick() != view_->shown().step)
        go_to(shelf_.pick());
    }
    step_->show_step(view_->shown().step, view_->shown().strength);
  }

  void show_shelf() {
    const std::vector<KeptTry>& all = shelf_.tries();
    // The name of one that was deleted comes again.
    if (std::ssize(all) < tries_->topLevelItemCount()) {
      tries_->forget_thumbnails();
      view_->viewer()->forget();
    }
    tries_->show_tries(all, has_strength(studio_.run.log().project.settings.task));
    tries_tab_->setText(all.empty() ? "Tries" : "Tries (" + readable_count(std::ssize(all)) + ')');
    all.empty() ? tries_body_->show_message("No tries yet", "What you generate below is kept here.")
                : tries_body_->show_content();
    auto shown = std::ranges::find(all, grid_->record(), &KeptTry::record);
    if (shown == all.end()) shown = std::ranges::find(all, TryKind::grid, &KeptTry::kind);
    grid_->show_grid(shown == all.end() ? nullptr : &*shown);
    if (tabs_->in_front() != previews_ && !shows_trial_) show_current();
    show_marks();
  }

  void raise_view(QWidget* view) {
    tabs_->raise_view(view);
    body_->lead_focus_to(view == grid_ ? grid_tab_ : view);
    if (news_of(studio_.run.log()) > 0) body_->show_content();
  }

  void go_to(std::int64_t step) {
    if (tabs_->in_front() != grid_ || !grid_->table()->go_to(step)) {
      raise_view(previews_);
      previews_->go_to(step);
    }
    show_current();
  }

  // While the view in front is empty, the previews' result stays.
  void show_current() {
    shows_trial_ = false;
    const QWidget* front = tabs_->in_front();
    const PreviewGrid* table =
        front == grid_ && grid_->table()->current() != nullptr ? grid_->table() : previews_;
    if (front == tries_body_ && tries_->current() != nullptr) {
      view_->show_result(result_of(*tries_->current()));
    } else if (table->current() != nullptr) {
      view_->show_result(*table->current(), table->others());
    }
    follow_view();
  }

  void follow_view() {
    const Result& shown = view_->shown();
    step_->show_step(shown.step, shown.strength);
    trial_->show_step(shown.step, shown.prompt, shown.seed, previews_->nearest_image());
  }

  // The user may have gone to another step meanwhile.
  void reveal_trial(Result result, bool follows_end = false) {
    const bool moves = result.step != view_->shown().step;
    if (moves) previews_->go_to(result.step);
    shows_trial_ = true;
    view_->show_result(std::move(result), {}, follows_end);
    moves ? follow_view() : show_marks();
  }

  void show_chat(const std::vector<PreviewEvent>& turns, bool reveals) {
    if (turns.empty()) return show_current();
    if (!reveals && !shows_trial_) return;
    KeptTry chat{.kind = TryKind::chat, .prompt = turns.front().prompt};
    chat.axes.steps = {turns.front().step};
    chat.preview.seed = view_->shown().seed;
    chat.turns = turns;
    reveal_trial(result_of(chat), /*follows_end=*/true);
  }

  void show_try(const KeptTry& tried) {
    const bool is_new = std::ranges::count(shelf_.tries(), tried.record, &KeptTry::record) == 0;
    if (is_new && tried.kind == TryKind::grid) {
      grid_->show_grid(&tried);
      shows_trial_ = false;
    }
    shelf_.take(tried);
    if (is_new) tries_->go_to(tried.record);
    if (tried.kind == TryKind::image) reveal_trial(result_of(tried));
  }

  void open_try() {
    const KeptTry* tried = tries_->current();
    if (tried == nullptr) return;
    if (tried->kind != TryKind::grid) return view_->open_full_size();
    grid_->show_grid(tried);
    raise_view(grid_);
    grid_->table()->setFocus();
    show_current();
    show_marks();
  }

  void offer_to_delete_try() {
    if (tries_->current() == nullptr || trial_->is_generating()) return;
    const KeptTry tried = *tries_->current();
    ask(this, "Delete this try?",
        to_qt(tried.prompt).left(300) + "\n\nIts files are deleted, and cannot be brought back.",
        {{"Cancel", {}}, {"Delete the try", [this, tried] { shelf_.remove(tried); }}});
  }

  void fill_menu(QMenu& menu) {
    const Result& shown = view_->shown();
    if (!shown.image.empty()) {
      menu.addAction("Show at full size", view_, &ResultView::open_full_size);
      menu.addAction("Open the file", this, [file = shown.image] { open_outside(file); });
    }
    if (!shown.is_empty() && !shown.title.isEmpty())
      menu.addAction("Compare others with this", view_, &ResultView::pin);
    menu.addAction("Copy the prompt", this, [prompt = shown.prompt] { copy_to_clipboard(prompt); });
    if (const KeptTry* tried = tries_->current();
        tried != nullptr && tabs_->in_front() == tries_body_ && !shows_trial_) {
      menu.addSeparator();
      if (tried->kind == TryKind::grid) menu.addAction("Show the grid", this, &ResultsPage::open_try);
      menu.addAction("Use its prompt and settings", this, [this, copy = *tried] { trial_->adopt(copy); });
      menu.addAction("Delete this try…", this, &ResultsPage::offer_to_delete_try)
          ->setEnabled(!trial_->is_generating());
    }
    menu.addSeparator();
    step_->add_entries_to(menu);
  }

  Studio& studio_;
  TryShelf shelf_{studio_, [this] { show_shelf(); }};
  std::size_t news_ = 0;
  bool shows_trial_ = false;  // and not what is selected
  bool awaits_pick_ = true;

  ElidedLabel* name_ = new ElidedLabel("muted");
  QPushButton* folder_ =
      button("Open the folder", "folder2-open", [this] { open_outside(studio_.run.log().output().folder); });
  QLabel* suggestion_text_ = paragraph({}, "small");
  QPushButton* show_suggested_ =
      button({}, {}, [this] { go_to(studio_.run.log().suggestion.value_or(Suggestion()).step); });
  QWidget* suggestion_ =
      holder(row({new IconLabel("lightbulb", &Colours::accent, 16), {suggestion_text_, 1}, show_suggested_}));
  ViewTabs* tabs_ = new ViewTabs([this] {
    raise_view(tabs_->in_front());
    show_current();
  });
  PreviewGrid* previews_ = new PreviewGrid("Previews by prompt and step");
  GridPanel* grid_;
  TryList* tries_ = new TryList;
  Placeholder* tries_body_ = new Placeholder(tries_, "brush");
  QPushButton* grid_tab_;
  QPushButton* tries_tab_;
  ResultView* view_ = new ResultView;
  StepPanel* step_ = new StepPanel(studio_, shelf_, [this](std::int64_t step) { go_to(step); });
  TrialPanel* trial_ =
      new TrialPanel(studio_, shelf_,
                     {.show_try = [this](const KeptTry& tried) { show_try(tried); },
                      .show_chat = [this](const auto& turns, bool reveals) { show_chat(turns, reveals); },
                      .state_changed = [this] { grid_->refresh(); }});
  Placeholder* body_;
};

}  // namespace

QWidget* make_previews_page(Studio& studio) { return new ResultsPage(studio); }

}  // namespace halftune
