#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"
#include "app/gpu_check/small_tasks.h"
#include "device/out_of_memory.h"

namespace halftune {
namespace {

void time_plans(Findings& findings, const TaskSpec& spec) {
  const at::Device device = findings.device;
  for (const auto& [precision, recompute] :
       {std::pair{Precision::fp16, true}, {Precision::fp16, false}, {Precision::bf16, false}}) {
    if (precision == Precision::bf16 && !has_bf16(device)) continue;
    const Setup setup{.device = device,
                      .precision = precision,
                      .memory = {recompute ? BlockSet::all() : BlockSet()},
                      .draws_weights_on_device = true};
    findings.check(
        concat(spec.name, ", ", name_of(precision), ", recompute ", recompute ? "on" : "off"), [&] {
          const Meter meter(device);
          double seconds = 0;
          const int steps = findings.takes_full_sizes() ? 9 : 1;
          if (attempt(device, [&] { seconds = meter.seconds_a_step(*spec.prepared(setup), steps); }))
            return Finding::skipped("it does not fit this GPU");
          return Finding(true, meter.figures(seconds));
        });
  }
}

}  // namespace

void time_training(Findings& findings) {
  constexpr auto method = ImageMethod::lora_on_attention;
  if (findings.takes_full_sizes()) {
    time_plans(findings, image_task("SD 1.5 at 512 px", method, sd15_unet_config(), 64));
    time_plans(findings, image_task("SDXL at 1024 px", method, sdxl_unet_config(), 128));
    time_plans(findings, text_task("Llama 3 8B at 1,024 tokens", llama3_8b_config(), {1024}));
    return;
  }
  UNetConfig like_sd15 = small_unet_config();
  like_sd15.added_width = 0;
  like_sd15.linear_projection = false;
  time_plans(findings, image_task("a small UNet", method, like_sd15, 16));
  time_plans(findings, text_task("a small Llama", small_language_config(), {128}));
}

}  // namespace halftune
