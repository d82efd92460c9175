#include <thread>

#include "train/trainer.h"

namespace halftune {

void follow_orders(ProcessGroup& group, Stepper& stepper, LivePlan& plan, Channel& channel,
                   const std::function<void()>& prepare_steps) {
  // The others wait for this process at their next collective.
  const Persistence persist = [&](const std::function<void()>& stage) {
    for (int failures = 0; attempt(plan.get().device, stage); ++failures) {
      group.throw_if_ended();
      channel.throw_if_stopping();
      if (failures == 1) channel.warn("Out of memory in an update. The run waits until there is room.");
      if (failures > 0) std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  };
  // What fails here comes again in the step, where the first process hears of it.
  const auto load_quietly = [&](const std::function<void()>& work) {
    try {
      attempt(plan.get().device, work);
    } catch (const InputError&) {   // NOLINT(bugprone-empty-catch)
    } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  const auto try_to_prepare = [&] {
    load_quietly([&] {
      plan.load();
      prepare_steps();
    });
  };
  try_to_prepare();
  while (true) {
    const auto [order, details] = group.next_command();
    switch (order) {
      case GroupCommand::step:
        try {
          const auto inspects = [asked = details.get<bool>()](std::int64_t /*step*/) { return asked; };
          channel.report(stepper.step(
              channel, {.inspects = inspects, .before_parts = [&] { plan.load(); }, .persist = persist}));
        } catch (const InputError&) {
          // The first has it too, and needs this process in order to save.
          stepper.trainables().clear_gradients();
        } catch (const OutOfMemory&) {
          // The first has it too, and says what comes next.
          continue;
        }
        break;
      case GroupCommand::forget_skipped_steps:
        stepper.forget_skipped_steps();
        break;
      case GroupCommand::try_in_fp32:
        load_quietly([&, &modules = details] { plan.try_in_fp32(modules.get<std::vector<std::string>>()); });
        break;
      case GroupCommand::move_to_fp32:
        stepper.forget_graphs();
        plan.move_to_fp32(details.get<std::vector<std::string>>());
        try_to_prepare();
        break;
      case GroupCommand::send_state:
        stepper.optimizer().pass_state(details);
        break;
      case GroupCommand::save_memory:
        stepper.forget_graphs();
        plan.save_memory(details.at(0).get<Shortage>(), details.at(1).get<Wanted>());
        break;
    }
  }
}

}  // namespace halftune
