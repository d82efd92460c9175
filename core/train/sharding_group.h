#pragma once

#include "nn/storage/sharded.h"
#include "train/process_group.h"

namespace halftune {

// A process group whose members hold shares of the model.
//
// Shares travel in rounds. In each, every process says which block it wants, if any, and all then make the
// transfers that anyone needs. Before any other collective, a process takes part in rounds until nobody wants
// anything. So all make the same calls in the same order, although one may have fewer batches, run out of
// memory half-way, or be the only one to preview.
class ShardingGroup final : public ProcessGroup, public ShareExchange {
 public:
  ShardingGroup(ProcessGroup& group, at::Device device);

  void throw_if_ended() const override { group_.throw_if_ended(); }
  void sum(const at::Tensor& tensor) override;
  void broadcast(const at::Tensor& tensor, std::int64_t from) override;
  std::vector<nlohmann::json> exchange(const nlohmann::json& own) override;

  std::int64_t own_rank() const override { return rank(); }
  std::int64_t ranks() const override { return size(); }
  void offer(const std::shared_ptr<const BlockShares>& shares) override;
  std::function<void()> gather(const BlockShares& shares, const at::Tensor& whole) override;
  void scatter_gradients(const BlockShares& shares, const at::Tensor& whole,
                         const std::vector<bool>& reached) override;
  std::int64_t generation() const override { return generation_; }

 private:
  struct Request {
    std::size_t layout = 0;     // a hash of what the process offers
    std::string block;          // empty: it wants nothing
    std::vector<bool> reached;  // empty: it wants the values. Otherwise it has gradients.
    NLOHMANN_DEFINE_TYPE_INTRUSIVE(Request, layout, block, reached)

    bool gathers() const { return !block.empty() && reached.empty(); }
    bool scatters() const { return !reached.empty(); }
  };

  // Returns whether any process wanted something.
  bool take_round(Request own, const at::Tensor& whole);
  void send_values(const std::vector<Request>& all, const at::Tensor& whole);
  void send_gradients(const std::vector<Request>& all, const at::Tensor& whole);
  void serve_the_others();
  void end_transfers();
  const BlockShares& shares_for(const Request& request) const { return *offers_.at(request.block).lock(); }
  std::int64_t rank_after(std::int64_t places) const { return (rank() + places + size()) % size(); }

  ProcessGroup& group_;
  std::map<std::string, std::weak_ptr<const BlockShares>> offers_;
  at::Tensor nothing_;
  at::Tensor incoming_;  // room for the largest part of some gradients
  std::vector<std::function<void()>> transfers_;
  std::int64_t round_ = 0;
  std::int64_t generation_ = 0;
};

}  // namespace halftune
