#include "distributed/c10d_group.h"

#include "device/device.h"
#include "distributed/lifeline.h"
#include "distributed/rendezvous.h"
#include "run/worker.h"

namespace halftune {
namespace {

// A machine that loses power closes no connection.
constexpr auto longest_silence = std::chrono::minutes(5);

// Gloo carries the messages and what is on a CPU, so all long waits are there. NCCL carries what is on a
// GPU.
class C10dProcessGroup final : public ProcessGroup {
 public:
  C10dProcessGroup(const RankInfo& place, Channel& channel)
      : ProcessGroup(place.rank, place.size),
        meeting_(place, channel),
        gloo_(meeting_.open_gloo("work", std::nullopt), [this] { return lifeline_.has_ended(); }),
        lifeline_(Backend(meeting_.open_gloo(
                      "lifeline", meeting_.on_one_machine() ? std::nullopt : std::optional(longest_silence))),
                  place.rank, channel) {}

  void throw_if_ended() const override {
    if (lifeline_.has_ended()) throw ProcessGroupEnded();
  }
  void sum(const at::Tensor& tensor) override { group_for(tensor).sum(tensor); }
  void broadcast(const at::Tensor& tensor, std::int64_t from) override {
    group_for(tensor).broadcast(tensor, from);
  }
  std::function<void()> shift(const at::Tensor& sent, const at::Tensor& received,
                              std::int64_t places) override {
    return group_for(sent).shift(sent, received, places);
  }
  std::vector<nlohmann::json> exchange(const nlohmann::json& own) override { return gloo_.exchange(own); }

  FinishedEvent leave(const FinishedEvent& own) { return lifeline_.leave(own); }

 private:
  const Backend& group_for(const at::Tensor& tensor) {
    if (tensor.is_cpu()) return gloo_;
    if (!nccl_) nccl_.emplace(meeting_.open_nccl(), [this] { return lifeline_.has_ended(); });
    return *nccl_;
  }

  Meeting meeting_;
  Backend gloo_;
  std::optional<Backend> nccl_;
  Lifeline lifeline_;
};

}  // namespace

FinishedEvent work_in_group(const RankInfo& place, Channel& channel,
                            const std::function<FinishedEvent(ProcessGroup&)>& work) {
  if (place.size == 1) return work(ProcessGroup::alone());
  std::optional<C10dProcessGroup> group;
  with_plain_errors([&] { group.emplace(place, channel); });
  return group->leave(run_to_the_end([&](Channel& /*channel*/) { return work(*group); }, channel));
}

}  // namespace halftune
