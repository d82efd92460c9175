#include "train/memory_planner.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <span>

namespace halftune {
namespace {

// Something that a plan can do to one block.
struct Saving {
  std::string block;
  bool offloads = false;
};

// In an order of which any beginning is spread over the whole pass, so that each offloaded block travels
// while resident ones compute. The first comes last, since nothing computes before it.
std::vector<BlockCost> spread_out(const std::vector<BlockCost>& blocks) {
  const auto mirrored = [](std::size_t index) {
    double place = index == 0 ? 1 : 0;
    for (double digit = 0.5; index > 0; index /= 2, digit /= 2)
      place += digit * static_cast<double>(index % 2);
    return place;
  };
  std::map<double, BlockCost> by_place;
  for (const BlockCost& block : blocks) by_place.emplace(mirrored(by_place.size()), block);
  const auto values = std::views::values(by_place);
  return {values.begin(), values.end()};
}

// The savings that the switches leave open, from the cheapest to the dearest.
class SavingLadder {
 public:
  SavingLadder(const RunCosts& costs, MemorySwitches switches) {
    if (costs.device.is_cpu()) switches.offload = Switch::off;
    if (switches.recompute == Switch::on) forced_.recomputed = BlockSet::all();
    if (switches.offload == Switch::on) forced_.offloaded = BlockSet::all();
    std::vector<BlockCost> blocks = block_costs(costs.step);
    std::ranges::stable_sort(blocks, std::greater(), [](const BlockCost& block) {
      return static_cast<double>(block.freed) / block.work;
    });
    for (const BlockCost& block : blocks) {
      if (switches.recompute == Switch::automatic && block.freed > 0) savings_.push_back({block.path});
    }
    recomputable_ = savings_.size();
    blocks = spread_out(block_costs(costs.step));
    std::ranges::stable_sort(blocks, std::greater(), &BlockCost::weights);
    for (const BlockCost& block : blocks) {
      if (switches.offload == Switch::automatic && block.weights > 0) savings_.push_back({block.path, true});
    }
  }

  MemoryPlan top() const { return forced_; }
  MemoryPlan all_recomputed() const { return plan_of(first(recomputable_)); }
  MemoryPlan bottom() const { return plan_of(savings_); }

  // The bottom plan must be good enough.
  MemoryPlan fastest(const std::function<bool(const MemoryPlan&)>& good_enough) const {
    if (good_enough(top())) return top();
    std::size_t too_few = 0;
    std::size_t enough = good_enough(all_recomputed()) ? recomputable_ : savings_.size();
    while (enough - too_few > 1) {
      const std::size_t middle = (too_few + enough) / 2;
      (good_enough(plan_of(first(middle))) ? enough : too_few) = middle;
    }
    // Some free nothing at the peak, as the last block does not, and a large one can make up for small ones.
    std::vector<Saving> chosen(savings_.begin(), savings_.begin() + static_cast<std::ptrdiff_t>(enough));
    for (auto index = std::ssize(chosen); index-- > 0;) {
      std::vector<Saving> fewer = chosen;
      fewer.erase(fewer.begin() + index);
      if (good_enough(plan_of(fewer))) chosen = std::move(fewer);
    }
    return plan_of(chosen);
  }

 private:
  std::span<const Saving> first(std::size_t count) const { return std::span(savings_).first(count); }

  MemoryPlan plan_of(std::span<const Saving> savings) const {
    std::vector<std::string> recomputed = forced_.recomputed.paths();
    std::vector<std::string> offloaded = forced_.offloaded.paths();
    for (const Saving& saving : savings) (saving.offloads ? offloaded : recomputed).push_back(saving.block);
    return {BlockSet(std::move(recomputed)), BlockSet(std::move(offloaded))};
  }

  MemoryPlan forced_;
  std::vector<Saving> savings_;
  std::size_t recomputable_ = 0;
};

constexpr PreviewPlan thriftiest_preview{.prompts_apart = true, .tile_side = decode_tile_sides.back()};

std::int64_t peak_with(const RunCosts& costs, MemoryPlan plan, const PreviewPlan& preview) {
  plan.preview = preview;
  return preview_peak(costs, plan);
}

// Tiles leave seams, so they shrink only as far as they must.
PreviewPlan best_preview(const RunCosts& costs, const MemoryPlan& plan, std::int64_t aim) {
  const std::int64_t goal = std::max(aim, peak_with(costs, plan, thriftiest_preview));
  for (const std::int64_t tile_side : decode_tile_sides) {
    for (const bool prompts_apart : {false, true}) {
      if (const PreviewPlan preview{prompts_apart, tile_side}; peak_with(costs, plan, preview) <= goal)
        return preview;
    }
  }
  return thriftiest_preview;
}

bool includes_blocks(const BlockSet& whole, const BlockSet& part) {
  return whole == part ||
         std::ranges::all_of(part.paths(), [&](const std::string& block) { return whole.contains(block); });
}

}  // namespace

MemoryPlan thriftiest_plan(const RunCosts& costs, MemorySwitches switches) {
  MemoryPlan plan = SavingLadder(costs, switches).bottom();
  plan.preview = thriftiest_preview;
  return plan;
}

MemoryPlan fastest_plan(const RunCosts& costs, MemorySwitches switches, std::int64_t aim) {
  const SavingLadder ladder(costs, switches);
  const std::int64_t goal = std::max(aim, training_peak(costs, ladder.bottom()));
  const auto previews_fit = [&](const MemoryPlan& plan) {
    return peak_with(costs, plan, thriftiest_preview) <= aim;
  };
  const bool previews_can_fit = previews_fit(ladder.bottom());
  MemoryPlan plan = ladder.fastest([&](const MemoryPlan& tried) {
    return training_peak(costs, tried) <= goal && (!previews_can_fit || previews_fit(tried));
  });
  plan.preview = best_preview(costs, plan, aim);
  return plan;
}

bool has_room_to_replay(RunCosts costs, const MemoryPlan& plan, std::int64_t aim) {
  costs.replays = true;
  return costs.suits_graphs && !costs.device.is_cpu() && plan.offloaded.empty() &&
         training_peak(costs, plan) <= aim;
}

std::optional<MemoryPlan> next_thriftier_plan(const RunCosts& costs, MemorySwitches switches,
                                              const MemoryPlan& plan) {
  const SavingLadder ladder(costs, switches);
  const auto peak = [&](const MemoryPlan& tried) { return training_peak(costs, tried); };
  const auto halfway = [&](const MemoryPlan& above, const MemoryPlan& below) {
    const std::int64_t goal = std::max((peak(above) + peak(below)) / 2, peak(ladder.bottom()));
    return ladder.fastest([&](const MemoryPlan& tried) { return peak(tried) <= goal; });
  };
  // A rung that gains less than this would only run out again.
  const std::int64_t clear_gain =
      std::max<std::int64_t>((peak(ladder.top()) - peak(ladder.bottom())) / 16, 1);
  const MemoryPlan recomputing = ladder.all_recomputed();
  MemoryPlan next = ladder.bottom();
  if (includes_blocks(plan.recomputed, next.recomputed) && includes_blocks(plan.offloaded, next.offloaded))
    return std::nullopt;
  for (const MemoryPlan& rung :
       {halfway(recomputing, next), recomputing, halfway(ladder.top(), recomputing)}) {
    if (peak(rung) + clear_gain <= peak(plan)) next = rung;
  }
  next.preview = plan.preview;
  return next;
}

}  // namespace halftune
