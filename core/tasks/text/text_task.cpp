#include "tasks/text/text_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <cmath>

#include "run/output_folder.h"
#include "tasks/text/text_export.h"
#include "tasks/text/text_model.h"
#include "tasks/trial.h"

namespace halftune {
namespace {

// Training lowers the loss on its own examples. Even a poor adapter does not raise it by this many nats.
constexpr double most_loss_rise = 2;
constexpr std::size_t texts_to_try = 4;

TextProblems problems_of(const TextBatch& batch) {
  TextProblems problems{.dropout_seeds = batch.dropout_seeds};
  for (const TextExample* example : batch.examples) {
    for (std::size_t index = 0; index < example->ids.size(); ++index) {
      if (example->trained[index]) problems.places.push_back(std::ssize(problems.ids) - 1);
      problems.ids.push_back(example->ids[index]);
    }
    problems.lengths.push_back(std::ssize(example->ids));
  }
  return problems;
}

}  // namespace

void TextTask::prepare(Channel& channel) {
  channel.report(ProgressEvent{"loading the model", 0, 1});
  reload(plan().precision);
}

void TextTask::load(LoadedWeights& loaded) {
  model_.reset();
  base_texts_.clear();
  model_ = job_.model.load(
      loaded.recording(job_.model.weights(plan().precision, plan().device, plan().memory.offloaded)));
}

std::int64_t TextTask::part_count(std::int64_t step) const { return std::ssize(job_.batches().step(step)); }

PartInputs TextTask::inputs(const PartRequest& request, Channel& /*channel*/) {
  if (request.step != current_.step) {
    current_ = {request.step, job_.examples.step(request.step)};
    for (const TextBatch& part : current_.parts) {
      for (const TextExample* example : part.examples) current_.trained += trained_count(*example);
    }
  }
  const TextBatch& part = current_.parts.at(request.part);
  const TextShape shape = part.shape();
  const auto padded = pads_texts(plan().device) ? std::optional(job_.padded_shape(shape)) : std::nullopt;
  const Batch batch =
      next_token_batch(job_.model.stored.config, problems_of(part), padded, job_.settings.adapter.dropout);
  // Each token of a step weighs the same, however the step is cut.
  return {
      .batches = {batch}, .divisor = at::scalar_tensor(current_.trained, at::kFloat), .tokens = shape.tokens};
}

double TextTask::mean_loss(std::span<const TextExample> examples, const Adapter* weights,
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
    const Batch problems = next_token_batch(job_.model.stored.config, problems_of(batch));
    sum += loss_of(problems, {.adapter = weights}).weighted.sum().item<double>();
  }
  verify_files();
  return sum / static_cast<double>(trained);
}

std::optional<Validation> TextTask::validate(const NamedTensors& values, Channel& channel) {
  const std::vector<TextExample>& held_out = job_.examples.corpus().held_out;
  const Adapter trained = adapter().with_values(values);
  const double loss = mean_loss(held_out, &trained, [&](std::int64_t done) {
    channel.throw_if_stopping();
    channel.report(ProgressEvent{"measuring the loss", done, std::ssize(held_out)});
  });
  return Validation{loss, std::exp(loss)};
}

void TextTask::verify_result(const NamedTensors& values, Channel& channel) {
  const Adapter trained = adapter().with_values(values);
  require_trained(trained, job_.settings.output.dtype);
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
    const double tuned = mean_loss(examples, &trained, report);
    return TrialLosses{plain, tuned, tuned <= plain + most_loss_rise};
  });
}

void TextTask::preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
                       Channel& channel) const {
  const Settings& settings = job_.settings;
  const std::vector<std::string> prompts = job_.preview_prompts();
  const Adapter trained = adapter().with_values(values);
  Writer writer{job_.model, *model_, job_.preview_format, settings.preview};
  for (std::size_t index = 0; index < prompts.size(); ++index, ++writer.settings.seed) {
    const std::string& prompt = prompts[index];
    writer.system = job_.examples.system_for(prompt);
    if (index == base_texts_.size()) base_texts_.push_back(writer.write(prompt, {}, channel));
    const std::string text = writer.write(prompt, {.adapter = &trained}, channel);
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
