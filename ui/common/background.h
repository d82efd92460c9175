#pragma once

#include <QObject>
#include <QString>
#include <QThreadPool>
#include <functional>
#include <memory>
#include <stop_token>

namespace halftune {

// Lowers the calling thread's priority, and that of the threads that it starts.
void yield_to_the_window();

// Does jobs in order on a thread of its own, and hands their results to the window's thread. A job must copy
// what it needs, and may take a stop token.
class Background final : public QObject {
 public:
  using Failed = std::function<void(const QString& message)>;

  Background();
  // Cancels, and waits for the job in hand.
  ~Background() override;

  template <typename Work, typename Done>
  void append(Work work, Done done, Failed failed = {}) {
    if constexpr (std::is_invocable_v<Work>) {
      append([work = std::move(work)](const std::stop_token&) mutable { return work(); }, std::move(done),
             std::move(failed));
    } else {
      enqueue(
          [work = std::move(work), done = std::move(done)](const std::stop_token& stop) mutable -> Delivery {
            if constexpr (std::is_void_v<decltype(work(stop))>) {
              work(stop);
              return done;
            } else {
              auto result = std::make_shared<decltype(work(stop))>(work(stop));
              return [done, result] { done(std::move(*result)); };
            }
          },
          std::move(failed));
    }
  }

  // For a question whose earlier answers no longer matter.
  template <typename Work, typename Done>
  void replace(Work work, Done done, Failed failed = {}) {
    cancel();
    append(std::move(work), std::move(done), std::move(failed));
  }

  // No result of an earlier job arrives after this.
  void cancel();
  bool busy() const { return unanswered_ > 0; }

 private:
  using Delivery = std::function<void()>;

  void enqueue(std::function<Delivery(const std::stop_token&)> job, Failed failed);

  QThreadPool thread_;
  std::stop_source stop_;
  int unanswered_ = 0;
};

}  // namespace halftune
