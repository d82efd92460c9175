#include "ui/previews/try_shelf.h"

#include <algorithm>

namespace halftune {

TryShelf::TryShelf(Studio& studio, std::function<void()> changed)
    : studio_(studio), changed_(std::move(changed)) {}

// With the other edits, which closing the window waits for. A result for another run is dropped.
template <typename Work, typename Done>
void TryShelf::in_order(const Work& work, const Done& done) {
  studio_.edits.writer.append(
      [work, store = store_] { return work(store); },
      [this, done, store = store_](const auto& result) {
        if (store == store_) done(result);
      },
      [this](const QString& problem) { studio_.notices.post({.topic = "tries", .text = problem}); });
}

void TryShelf::follow_run(bool again) {
  const RunLog& log = studio_.run.log();
  const KeptTries store(log.project.settings.output, log.started ? log.started->run_id : "");
  if (std::exchange(store_, store) == store && !again) return;
  tries_.clear();
  pick_ = 0;
  changed_();
  if (!log.exists()) return;
  in_order([](const KeptTries& kept) { return std::pair(kept.all(), kept.pick()); },
           [this](auto read) {
             std::tie(tries_, pick_) = std::move(read);
             changed_();
           });
}

void TryShelf::take(const KeptTry& tried) {
  const auto same = std::ranges::find(tries_, tried.record, &KeptTry::record);
  *(same == tries_.end() ? tries_.emplace(tries_.begin()) : same) = tried;
  changed_();
}

void TryShelf::keep_chat(const KeptTry& chat) {
  in_order(
      [chat, open = open_chat_](const KeptTries& kept) {
        const bool goes_on = chat.turns.size() > 1 && open->prompt == chat.prompt && !open->record.empty();
        const KeptTry place = goes_on ? *open : kept.begin(TryKind::chat, chat.axes);
        *open = chat;
        open->record = place.record;
        open->made_at = place.made_at;
        kept.keep(*open);
        return *open;
      },
      [this](const KeptTry& kept) { take(kept); });
}

void TryShelf::remove(const KeptTry& tried) {
  in_order(
      [tried](const KeptTries&) {
        KeptTries::remove(tried);
        return tried.record;
      },
      [this](const fs::path& record) {
        std::erase_if(tries_, [&](const KeptTry& one) { return one.record == record; });
        changed_();
      });
}

void TryShelf::set_pick(std::int64_t step) {
  in_order(
      [step](const KeptTries& kept) {
        kept.set_pick(step);
        return step;
      },
      [this](std::int64_t kept) {
        pick_ = kept;
        changed_();
      });
}

}  // namespace halftune
