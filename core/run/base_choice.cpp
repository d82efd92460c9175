#include <algorithm>
#include <utility>
#include <vector>

#include "run/new_project.h"

namespace halftune {
namespace {

std::string price_of(BasePrecision base, BasePrecision half) {
  if (base == BasePrecision::int8) return concat(" int8 is nearly as exact as ", name_of(half), ".");
  if (base == BasePrecision::nf4) return " nf4 is noticeably less exact, above all for a small model.";
  return "";
}

}  // namespace

BaseChoice choose_base(const std::function<CheckReport(BasePrecision)>& check, BasePrecision half) {
  std::vector<BaseChoice> tried;
  std::vector<std::string> too_large;
  for (const BasePrecision base : {half, BasePrecision::int8, BasePrecision::nf4}) {
    BaseChoice choice{.base = base, .report = check(base)};
    const MemoryReport& memory = choice.report.memory;
    // Offloading would fit more, at a far higher price in time.
    if (memory.problem.empty() && memory.offloaded == 0 &&
        (memory.previews_fit || choice.report.model.medium == Medium::text)) {
      choice.reason =
          concat("precision.base is ", name_of(base), ", which fits in ", readable_bytes(memory.limit), ".");
      if (!tried.empty()) {
        choice.reason +=
            concat(" In ", join(too_large, " or "), " the model would not fit",
                   tried.back().report.memory.problem.empty() ? " without offloading, which is slower." : ".",
                   price_of(base, half));
      }
      return choice;
    }
    too_large.push_back(name_of(base));
    tried.push_back(std::move(choice));
  }
  // An image model is sent to the GPU for every step of a preview too, and 16 bits would fill most machines'
  // RAM.
  const bool skips_half = tried.front().report.model.medium == Medium::images;
  const auto offloaded =
      std::find_if(tried.begin() + (skips_half ? 1 : 0), tried.end(),
                   [](const BaseChoice& one) { return one.report.memory.problem.empty(); });
  const bool fits = offloaded != tried.end();
  BaseChoice choice = std::move(fits ? *offloaded : tried.front());
  choice.reason = concat("precision.base is ", name_of(*choice.base),
                         fits && !skips_half ? ", the most exact that fits" : "",
                         fits ? ". Even nf4 would need offloading, which is slow."
                              : ". The model does not fit this machine, not even in nf4.",
                         price_of(*choice.base, half));
  return choice;
}

}  // namespace halftune
