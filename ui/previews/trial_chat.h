#pragma once

#include "ui/previews/trial.h"

namespace halftune {

// A conversation with a saved step, beside one with its base model. The model stays loaded between turns, on
// a thread of its own, and the conversation outlasts it.
class TrialChat final : public QObject {
 public:
  // Gets what went wrong, or nothing.
  using Ended = std::function<void(const QString& error)>;

  TrialChat(const Engine& engine, std::function<void()> progressed, Ended ended);

  // A question to another step begins a new conversation.
  void ask(const TrialRequest& request);
  // Keeps what has been written.
  void stop();
  void clear();
  // Stops, and gives the model's memory back.
  void unload();

  bool busy() const { return exchange_ != nullptr; }
  std::int64_t step() const { return request_.checkpoint.step; }
  // Whether the next question to that step would follow earlier ones.
  bool remembers(std::int64_t of_step) const { return of_step == step() && !histories_.front().empty(); }
  // Not if it failed, was stopped before any reply, or was continued as a plain text.
  bool remembers_last_question() const { return remembers_last_question_; }
  // A reply is unset until it has some text, or has ended.
  const std::vector<PreviewEvent>& turns() const { return turns_; }
  // What it is doing, or else what there is to say of the last turn.
  const QString& status() const { return status_; }

 private:
  using Histories = std::array<ChatHistory, 2>;  // the tuned model's, and the base model's
  struct Exchange;
  using Inbox = Mailbox<std::shared_ptr<Exchange>>;

  void load();
  void poll();
  void take_events();
  void show_progress();
  void conclude(const std::string& error, const std::string& remark = "");

  const Engine& engine_;
  std::function<void()> progressed_;
  Ended ended_;
  TrialRequest request_;
  Histories histories_;
  std::vector<PreviewEvent> turns_;
  bool remembers_last_question_ = false;
  QString status_;
  QString warning_;
  std::shared_ptr<Exchange> exchange_;
  std::shared_ptr<Inbox> inbox_;  // null once the worker has been told to end
  QTimer poll_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace halftune
