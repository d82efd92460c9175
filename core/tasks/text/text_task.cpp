#include "tasks/text/text_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <cmath>

#include "device/transfer.h"
#include "run/output_folder.h"
#include "tasks/text/text_export.h"
#include "tasks/text/writer.h"
#include "tasks/trial.h"

namespace halftune {
namespace {

// Training lowers the loss on its own examples. Even a poor adapter does not raise it by this many nats.
constexpr double most_loss_rise = 2;
constexpr std::size_t texts_to_try = 4;

}  // namespace

void TextTask::prepare(Channel& channel) {
  channel.report(ProgressEvent{"loading the model", 0, 1});
  reload(plan_.precision);
}

void TextTask::reload(const PrecisionPlan& precision) {
  // Two copies may not fit.
  model_.reset();
  plan_.precision = precision;
  base_texts_.clear();
  model_.emplace(job_.model.load(precision, plan_.device, plan_.memory.offloaded));
  verify_files();
}

void TextTask::use_memory_plan(const MemoryPlan& memory) {
  if (std::exchange(plan_.memory, memory).offloaded != memory.offloaded) reload(plan_.precision);
}

std::int64_t TextTask::part_count(std::int64_t step) const { return std::ssize(job_.batches().step(step)); }

at::Tensor TextTask::summed_loss(const TextBatch& batch, Pass pass) const {
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> lengths;
  std::vector<std::int64_t> places;  // of the tokens before the targets
  std::vector<std::int64_t> targets;
  for (const TextExample* example : batch.examples) {
    for (std::size_t index = 0; index < example->ids.size(); ++index) {
      if (example->trained[index]) {
        places.push_back(std::ssize(ids) - 1);
        targets.push_back(example->ids[index]);
      }
      ids.push_back(example->ids[index]);
    }
    lengths.push_back(std::ssize(example->ids));
  }
  if (!batch.dropout_seeds.empty()) {
    pass.dropout = Dropout(job_.settings.adapter.dropout, batch.dropout_seeds, lengths, plan_.device);
  }
  const at::Tensor chosen = uploaded(at::tensor(places), plan_.device);
  const at::Tensor states = model_->states(at::tensor(ids), lengths, pass);
  return model_->losses(states.index_select(0, chosen), at::tensor(targets), pass).sum();
}

PartLoss TextTask::loss(const PartRequest& request, Channel& /*channel*/) {
  if (request.step != current_.step) {
    current_ = {request.step, job_.examples.step(request.step)};
    for (const TextBatch& part : current_.parts) {
      for (const TextExample* example : part.examples) current_.trained += trained_count(*example);
    }
  }
  const TextBatch& part = current_.parts.at(request.part);
  const Pass pass = request.pass(adapter_, plan_.memory.recomputed);
  // Each token of a step weighs the same, however the step is cut.
  PartLoss loss{.share = summed_loss(part, pass) / current_.trained};
  for (const TextExample* example : part.examples) loss.tokens += std::ssize(example->ids);
  return loss;
}

double TextTask::mean_loss(std::span<const TextExample> examples, const Adapter* adapter,
                           const std::function<void(std::int64_t)>& before_batch) const {
  const c10::NoGradGuard no_grad;
  double sum = 0;
  std::int64_t trained = 0;
  for (auto next = examples.begin(); next != examples.end();) {
    before_batch(next - examples.begin());
    TextBatch batch;
    for (std::int64_t room = job_.examples.sequence_length();
         next != examples.end() && std::ssize(next->ids) <= room; ++next) {
      room -= std::ssize(next->ids);
      trained += trained_count(*next);
      batch.examples.push_back(&*next);
    }
    sum += summed_loss(batch, {.adapter = adapter}).item<double>();
  }
  verify_files();
  return sum / static_cast<double>(trained);
}

std::optional<Validation> TextTask::validate(const NamedTensors& values, Channel& channel) {
  const std::vector<TextExample>& held_out = job_.examples.corpus().held_out;
  if (held_out.empty()) return std::nullopt;
  const Adapter adapter = adapter_.with_values(values);
  const double loss = mean_loss(held_out, &adapter, [&](std::int64_t done) {
    channel.throw_if_stopping();
    channel.report(ProgressEvent{"measuring the loss", done, std::ssize(held_out)});
  });
  return Validation{loss, std::exp(loss)};
}

void TextTask::verify_result(const NamedTensors& values, Channel& channel) {
  const Adapter adapter = adapter_.with_values(values);
  require_trained(adapter, job_.settings.output.dtype);
  // Those of the last step, since a short run has not met the others.
  std::vector<TextExample> examples;
  for (const TextBatch& batch : job_.examples.step(job_.steps())) {
    for (const TextExample* example : batch.examples) {
      if (examples.size() < texts_to_try) examples.push_back(*example);
    }
  }
  const auto report = [&](std::int64_t) { channel.report(ProgressEvent{"trying the adapter", 0, 1}); };
  try_out(job_.settings.task, channel, [&] {
    const double plain = mean_loss(examples, nullptr, report);
    const double tuned = mean_loss(examples, &adapter, report);
    return Trial{plain, tuned, tuned <= plain + most_loss_rise};
  });
}

void TextTask::preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
                       Channel& channel) const {
  const Settings& settings = job_.settings;
  const std::vector<std::string> prompts = job_.preview_prompts();
  const Adapter adapter = adapter_.with_values(values);
  Writer writer{job_.model, *model_, job_.preview_format, settings.preview};
  for (std::size_t index = 0; index < prompts.size(); ++index, ++writer.settings.seed) {
    const std::string& prompt = prompts[index];
    writer.system = job_.examples.system_for(prompt);
    if (index == base_texts_.size()) base_texts_.push_back(writer.write(prompt, {}, channel));
    const std::string text = writer.write(prompt, {.adapter = &adapter}, channel);
    verify_files();
    const fs::path path = folder.write(folder.files().preview(step, index), [&](const fs::path& file) {
      write_atomically(file, concat("# Prompt\n", prompt, "\n\n# Base model\n", base_texts_[index],
                                    "\n\n# With the adapter of step ", step, "\n", text, "\n"));
    });
    channel.report(PreviewEvent{step, path, prompt, text, base_texts_[index]});
  }
}

void TextTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const {
  export_text_lora(lora_modules(values, recipe_), recipe_, job_.settings.output, step, path);
}

}  // namespace halftune
