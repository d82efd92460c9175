#pragma once

#include <ATen/core/Tensor.h>
#include <nlohmann/json.hpp>

#include <functional>
#include <stdexcept>
#include <vector>

namespace halftune {

// What the first process has the others do.
enum class GroupCommand { step, forget_skipped_steps, try_in_fp32, move_to_fp32, send_state, save_memory };

// Another process has left or died. It is no RunError, so that nothing takes it for a fault to go on from.
class ProcessGroupEnded : public std::runtime_error {
 public:
  explicit ProcessGroupEnded(const std::string& why = "Another process has ended this run.")
      : std::runtime_error(why) {}
};

// The processes that train one run. The first runs the Trainer and decides everything; the others obey its
// commands. All must make the same calls in the same order, and any may throw ProcessGroupEnded. This class
// itself is a group of one.
class ProcessGroup {
 public:
  ProcessGroup(std::int64_t rank, std::int64_t size) : rank_(rank), size_(size) {}
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  static ProcessGroup& alone() {
    static ProcessGroup one(0, 1);
    return one;
  }

  std::int64_t rank() const { return rank_; }
  std::int64_t size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  // For long work between the calls below.
  virtual void throw_if_ended() const {}

  // These two work in place, on a contiguous tensor, and leave every process with the same bits.
  virtual void sum(const at::Tensor& /*tensor*/) {}
  virtual void broadcast(const at::Tensor& /*tensor*/, std::int64_t /*from*/) {}

  // Each process sends some bytes to the rank that many places on, round the group, and receives from that
  // many places back. Either tensor may be empty. Returns a call that waits for both.
  virtual std::function<void()> shift(const at::Tensor& /*sent*/, const at::Tensor& /*received*/,
                                      std::int64_t /*places*/) {
    throw std::logic_error("this group moves no shares");
  }

  // Every process's message, by rank.
  virtual std::vector<nlohmann::json> exchange(const nlohmann::json& own) { return {own}; }

  // The first's message.
  nlohmann::json tell(const nlohmann::json& message) {
    return exchange(leads() ? message : nlohmann::json()).front();
  }

  // Does nothing in the others, which have heard it by next_command and then make the same calls.
  void command(GroupCommand what, const nlohmann::json& details = {}) {
    if (leads()) tell(nlohmann::json::array({what, details}));
  }
  std::pair<GroupCommand, nlohmann::json> next_command() {
    const nlohmann::json heard = tell({});
    return {heard.at(0).get<GroupCommand>(), heard.at(1)};
  }

 private:
  std::int64_t rank_;
  std::int64_t size_;
};

}  // namespace halftune
