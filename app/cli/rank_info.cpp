#include <cstdlib>

#include "app/cli/commands.h"
#include "base/error.h"
#include "base/process.h"

namespace halftune {
namespace {

constexpr const char* launcher_remedy = ". Start the run with torchrun --no-python, or unset WORLD_SIZE.";

std::int64_t launcher_number(const char* name, std::int64_t low, std::int64_t high,
                             std::optional<std::int64_t> when_unset = {}) {
  const std::string text = environment_variable(name);
  if (text.empty() && when_unset) return *when_unset;
  const auto number = parse_number<std::int64_t>(text);
  if (!number || number < low || number > high) {
    throw InputError(name, ": must be a number from ", low, " to ", high, ", and is \"", text, "\"",
                     launcher_remedy);
  }
  return *number;
}

}  // namespace

RankInfo rank_info(const TrainArguments& arguments) {
  const std::int64_t wanted = arguments.processes.value_or(1);
  const std::int64_t size = launcher_number("WORLD_SIZE", 1, UINT16_MAX, 1);
  if (size == 1) return {arguments.rank, wanted, arguments.rank, wanted, arguments.meeting_file};
  if (arguments.processes && wanted != size) {
    throw InputError("--processes: is ", wanted, ", but a launcher has set WORLD_SIZE to ", size,
                     ". Leave it out.");
  }
  RankInfo place{.rank = launcher_number("RANK", 0, size - 1),
                 .size = size,
                 .local_rank = launcher_number("LOCAL_RANK", 0, size - 1, 0),
                 .local_size = launcher_number("LOCAL_WORLD_SIZE", 1, size, 1),
                 .host = environment_variable("MASTER_ADDR"),
                 .port = static_cast<std::uint16_t>(launcher_number("MASTER_PORT", 1, UINT16_MAX)),
                 .launcher_serves = environment_variable("TORCHELASTIC_USE_AGENT_STORE") == "True"};
  if (place.host.empty()) throw InputError("MASTER_ADDR: is not set", launcher_remedy);
  return place;
}

}  // namespace halftune
