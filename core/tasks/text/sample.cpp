#include "device/device.h"
#include "device/out_of_memory.h"
#include "tasks/model_kind.h"
#include "tasks/text/text_export.h"
#include "tasks/text/text_model.h"

namespace halftune {

void sample_text(const SampleRequest& request, Channel& channel) {
  if (!request.out.empty()) require_writable_folder(fs::absolute(request.out).parent_path());
  if (const auto warning = device_warning(request.device)) channel.warn(*warning);
  PeftAdapter stored = request.adapter.empty() ? PeftAdapter() : read_peft_folder(request.adapter);
  const TextModel model(request.model,
                        request.adapter.empty() ? std::nullopt : read_model_template(stored.folder));
  for (const std::string& warning : model.warnings()) channel.warn(warning);

  const at::Device device = choose_device(request.device);
  const Adapter adapter = model.adapter_from(stored, device);
  if (!request.system.empty() && request.preview.chat == Switch::off) {
    throw InputError("A system prompt belongs to a chat. Leave it out, or ask the prompt as a question.");
  }
  const auto format = prompt_format(model, request.system.empty() ? request.preview.chat : Switch::on,
                                    stored.metadata[examples_key] != "plain");

  std::string text;
  offloading_if_short(device, [&](const BlockSet& offloaded) {
    const auto loaded = model.load(model.weights(model.plan_precision(request.precision), device, offloaded));
    const Writer writer{model, *loaded, format, request.preview, request.system};
    text = writer.write(request.prompt, {&adapter, request.strength}, channel);
  });
  if (!request.out.empty()) write_atomically(request.out, text + "\n");
  channel.report(PreviewEvent{.path = request.out, .prompt = request.prompt, .text = text});
}

}  // namespace halftune
