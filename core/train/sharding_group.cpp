#include "train/sharding_group.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "base/strings.h"
#include "device/out_of_memory.h"

namespace halftune {

ShardingGroup::ShardingGroup(ProcessGroup& group, at::Device device)
    : ProcessGroup(group.rank(), group.size()),
      group_(group),
      nothing_(at::empty({0}, at::dtype(at::kByte).device(device))),
      incoming_(nothing_) {}

void ShardingGroup::sum(const at::Tensor& tensor) {
  serve_the_others();
  group_.sum(tensor);
}

void ShardingGroup::broadcast(const at::Tensor& tensor, std::int64_t from) {
  serve_the_others();
  group_.broadcast(tensor, from);
}

std::vector<nlohmann::json> ShardingGroup::exchange(const nlohmann::json& own) {
  serve_the_others();
  return group_.exchange(own);
}

void ShardingGroup::offer(const std::shared_ptr<const BlockShares>& shares) {
  if (shares->add_gradients && shares->own.numel() > incoming_.numel())
    incoming_ = at::empty_like(shares->own);
  offers_[shares->name] = shares;
}

std::function<void()> ShardingGroup::gather(const BlockShares& shares, const at::Tensor& whole) {
  shares.part_of(whole, rank()).copy_(shares.own);
  take_round({.block = shares.name}, whole);
  return [this, round = round_] {
    if (round == round_) end_transfers();
  };
}

void ShardingGroup::scatter_gradients(const BlockShares& shares, const at::Tensor& whole,
                                      const std::vector<bool>& reached) {
  take_round({.block = shares.name, .reached = reached}, whole);
}

void ShardingGroup::serve_the_others() {
  while (take_round({}, nothing_)) continue;
  ++generation_;
}

void ShardingGroup::end_transfers() {
  for (const auto& wait : std::exchange(transfers_, {})) wait();
}

bool ShardingGroup::take_round(Request own, const at::Tensor& whole) {
  end_transfers();
  ++round_;
  for (const auto& [name, offered] : offers_) {
    if (const auto shares = offered.lock())
      own.layout += std::hash<std::string>()(concat(name, " ", shares->cuts.back()));
  }
  const auto all = nlohmann::json(group_.exchange(own)).get<std::vector<Request>>();
  if (std::ranges::all_of(all, &std::string::empty, &Request::block)) return false;
  if (std::ranges::count(all, own.layout, &Request::layout) < size()) {
    if (own.block.empty()) return true;
    throw OutOfMemory(nothing_.is_cpu() ? Shortage::host : Shortage::device,
                      "Another process could not load its share of the model.");
  }
  if (std::ranges::any_of(all, &Request::gathers)) send_values(all, whole);
  if (std::ranges::any_of(all, &Request::scatters)) send_gradients(all, whole);
  return true;
}

void ShardingGroup::send_values(const std::vector<Request>& all, const at::Tensor& whole) {
  const Request& own = all[rank()];
  for (std::int64_t places = 1; places < size(); ++places) {
    const Request& taker = all[rank_after(places)];
    transfers_.push_back(
        group_.shift(taker.gathers() ? shares_for(taker).own : nothing_,
                     own.gathers() ? shares_for(own).part_of(whole, rank_after(-places)) : nothing_, places));
  }
}

void ShardingGroup::send_gradients(const std::vector<Request>& all, const at::Tensor& whole) {
  const Request& own = all[rank()];
  const auto part_for = [&](std::int64_t owner) {
    return own.scatters() ? shares_for(own).part_of(whole, owner) : nothing_;
  };
  if (own.scatters()) shares_for(own).add_gradients(part_for(rank()), own.reached);
  for (std::int64_t places = 1; places < size(); ++places) {
    const Request& giver = all[rank_after(-places)];
    const at::Tensor part = incoming_.slice(0, 0, giver.scatters() ? shares_for(giver).own.numel() : 0);
    group_.shift(part_for(rank_after(places)), part, places)();
    if (giver.scatters()) shares_for(giver).add_gradients(part, giver.reached);
  }
}

}  // namespace halftune
