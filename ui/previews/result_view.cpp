#include "ui/previews/result_view.h"

#include <algorithm>

#include "run/likeness.h"
#include "ui/common/text.h"

namespace halftune {

ResultView::ResultView() {
  set_look(this, "card");
  set_look(choice_, "dense");
  choice_->setFixedWidth(176);
  nearest_ = button("Compare with the training image", {}, [this] {
    pinned_ = {.title = "Training image"};
    pinned_.image = shown_.score->nearest;
    against_ = against_pinned;
    offer_others();
  });
  set_look(nearest_, "link");
  score_line_ = holder(row({{score_, 1}, nearest_}));
  setLayout(
      padded(column({row({{heading_, 1}, choice_, full_size_}), {viewer_, 1}, {answers_, 1}, score_line_}, 6),
             large_gap));
  connect(choice_, &QComboBox::activated, this, [this] {
    against_ = choice_->currentData().toLongLong();
    compare();
  });
}

void ResultView::start_over() {
  viewer_->forget();
  pinned_ = {};
  against_.reset();
  show_result({});
}

void ResultView::expect(Medium medium, const QString& source) {
  medium_ = medium;
  source_ = source;
  viewer_->setVisible(medium == Medium::images);
  full_size_->setVisible(medium == Medium::images);
  answers_->setVisible(medium == Medium::text);
}

void ResultView::show_result(Result result, std::vector<Result> others, bool follows_end) {
  shown_ = std::move(result);
  others_ = std::move(others);
  follows_end_ = follows_end;
  heading_->set_text(shown_.heading.simplified());
  show_score();
  offer_others();
}

void ResultView::show_score() {
  const std::optional<PreviewScore>& score = shown_.score;
  score_line_->setVisible(score.has_value());
  if (!score) return;
  score_->set_text(capitalised(to_qt(score_text(*score))));
  set_look(score_, score->copy ? "warning" : "small");
  // The viewer lays one image over the other's right half.
  nearest_->setVisible(!score->nearest.empty() && source_.isEmpty());
}

void ResultView::pin() {
  pinned_ = shown_;
  against_ = against_pinned;
  offer_others();
}

void ResultView::open_full_size() {
  if (medium_ == Medium::images) viewer_->open_full_size();
}

void ResultView::offer_others() {
  const bool writes = medium_ == Medium::text;
  std::vector<std::pair<QString, qlonglong>> entries{
      {writes ? "Beside the base model" : "No comparison", against_nothing}};
  const auto offer = [&](const QString& title, std::int64_t key) {
    entries.emplace_back((writes ? "Beside " : "Against ") + title.left(1).toLower() + title.mid(1), key);
  };
  for (const Result& other : others_) offer(other.step == 0 ? "the start" : other.title, other.step);
  if (!pinned_.is_empty() && !shown_.title.isEmpty()) offer(pinned_.title, against_pinned);
  // In place, since its list may be open while a run goes on.
  while (choice_->count() > std::ssize(entries)) choice_->removeItem(choice_->count() - 1);
  for (int index = 0; const auto& [text, key] : entries) {
    if (index == choice_->count()) choice_->addItem({});
    choice_->setItemText(index, text);
    choice_->setItemData(index++, key);
  }
  const bool has_start = !writes && !others_.empty() && others_.front().step == 0;
  const qlonglong wanted = against_.value_or(has_start ? 0 : against_nothing);
  choice_->setCurrentIndex(std::max(0, choice_->findData(wanted)));
  choice_->setEnabled(choice_->count() > 1);
  compare();
}

void ResultView::compare() {
  const std::int64_t key = choice_->currentData().toLongLong();
  const auto found = std::ranges::find(others_, key, &Result::step);
  const Result other = key == against_pinned ? pinned_ : found != others_.end() ? *found : Result();
  if (medium_ == Medium::images) {
    // A sheet has no title, and no halves.
    viewer_->expect_source(shown_.title.isEmpty() ? "" : source_);
    return viewer_->show_images({shown_.image, shown_.title}, {other.image, other.title});
  }
  std::vector<PreviewEvent> turns = shown_.turns;
  for (std::size_t turn = 0; !other.is_empty() && turn < turns.size(); ++turn) {
    const bool is_same_question = turn < other.turns.size() && other.turns[turn].prompt == turns[turn].prompt;
    turns[turn].base_text = is_same_question ? other.turns[turn].text : std::nullopt;
  }
  const auto title_of_column = [](const Result& result) {
    return result.title == step_title(result.step) ? tuned_title(result.step) : result.title;
  };
  answers_->set_left_title(other.is_empty() ? "Base model" : title_of_column(other));
  answers_->show_answers(turns, title_of_column(shown_), follows_end_);
}

}  // namespace halftune
