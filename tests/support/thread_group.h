#pragma once

#include <ATen/ATen.h>

#include <array>
#include <atomic>

#include "run/channel.h"
#include "train/process_group.h"

namespace halftune {

// One of two threads that stand in for the processes of a run.
class ThreadGroup final : public ProcessGroup {
 public:
  struct Letter {
    nlohmann::json message;
    at::Tensor tensor;
  };
  struct Link {
    std::array<Mailbox<Letter>, 2> boxes;
    std::atomic<bool> ended = false;
  };

  ThreadGroup(std::int64_t rank, Link& link) : ProcessGroup(rank, 2), link_(link) {}
  ~ThreadGroup() override { link_.ended = true; }

  void sum(const at::Tensor& tensor) override { tensor.add_(trade({{}, tensor.clone()}).tensor); }
  void broadcast(const at::Tensor& tensor, std::int64_t from) override {
    const at::Tensor others = trade({{}, tensor.clone()}).tensor;
    if (from != rank()) tensor.copy_(others);
  }
  std::function<void()> shift(const at::Tensor& sent, const at::Tensor& received,
                              std::int64_t /*places*/) override {
    const at::Tensor others = trade({{}, sent.clone()}).tensor;
    TORCH_CHECK(others.sizes() == received.sizes(), "the two are not making the same call");
    return [=] { received.copy_(others); };
  }
  std::vector<nlohmann::json> exchange(const nlohmann::json& own) override {
    std::vector<nlohmann::json> all(2, own);
    all[1 - rank()] = trade({own, {}}).message;
    return all;
  }

 private:
  Letter trade(Letter own) {
    link_.boxes[1 - rank()].post(std::move(own));
    while (unread_.empty()) {
      const bool ended = link_.ended;
      unread_ = link_.boxes[rank()].take(std::chrono::milliseconds(20));
      if (ended && unread_.empty()) throw ProcessGroupEnded();
    }
    Letter first = unread_.front();
    unread_.erase(unread_.begin());
    return first;
  }

  Link& link_;
  std::vector<Letter> unread_;
};

}  // namespace halftune
