#include "train/follower.h"

#include "nn/device.h"
#include "train/rescue.h"

namespace halftune {

void follow_orders(Team& team, Task& task, Stepper& stepper, RunPlan plan, Channel& channel) {
  while (true) {
    const auto [order, details] = team.next_order();
    switch (order) {
      case Order::step:
        try {
          channel.report(stepper.step(channel));
        } catch (const InputError&) {
          // The first has it too, and needs this process in order to save.
          stepper.trainables().clear_gradients();
        }
        break;
      case Order::forget_skipped_steps:
        stepper.forget_skipped_steps();
        break;
      case Order::move_to_fp32:
        plan.precision = with_fp32(plan.precision, details.get<std::vector<std::string>>());
        task.reload(plan.precision);
        release_spare_memory(plan.device);
        break;
      case Order::send_state:
        stepper.optimizer().pass_state(details);
        break;
    }
  }
}

}  // namespace halftune
