#include "tasks/text/text_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "run/output_folder.h"
#include "tasks/text/model_folder.h"
#include "tasks/text/text_export.h"
#include "tasks/text/text_model.h"
#include "tasks/trial.h"

namespace halftune {
namespace {

// Training lowers the loss on its own examples. Even a poor adapter does not raise it by this many nats.
constexpr double most_loss_rise = 2;
constexpr std::size_t examples_to_try = 4;

}  // namespace

void TextTask::prepare(Channel& channel) {
  channel.report(ProgressEvent{"loading the model", 0, 1});
  reload(plan().precision);
}

void TextTask::load(LoadedWeights& loaded) {
  model_.reset();
  base_texts_.clear();
  model_ = job_.model.load(loaded.recording(
      job_.tunes_whole_model()
          ? job_.model.weights_in_place(plan().precision, plan().device)
          : job_.model.weights(plan().precision, plan().device, plan().memory.offloaded, exchange())));
}

std::int64_t TextTask::part_count(std::int64_t step) const { return std::ssize(job_.batches().step(step)); }

std::optional<TextShape> TextTask::padded_shape(const TextBatch& texts) const {
  return pads_texts(plan().device) ? std::optional(job_.padded_shape(texts.shape())) : std::nullopt;
}

PartInputs TextTask::inputs(const PartRequest& request, Channel& channel) {
  if (request.step != current_.step) {
    current_ = {request.step, job_.examples.step(request.step)};
    for (const TextBatch& part : current_.parts) current_.weight += weight_of(part);
  }
  const TextBatch& part = current_.parts.at(request.part);
  Batch batch = batch_of(part, padded_shape(part), job_.settings.adapter.dropout, channel);
  add_host_rows(batch, *model_);
  return {.batches = {batch},
          .divisor = at::scalar_tensor(current_.weight, at::kFloat),
          .tokens = part.shape().tokens};
}

TextTask::Tell TextTask::telling(const char* activity, Channel& channel) {
  return [activity, &channel](std::int64_t done, std::int64_t total) {
    channel.throw_if_stopping();
    channel.report(ProgressEvent{activity, done, total});
  };
}

TextTask::MeanLoss TextTask::mean_loss(const std::vector<TextBatch>& batches, const Adapter* weights,
                                       const Tell& tell, Channel& channel) {
  const c10::NoGradGuard no_grad;
  std::int64_t texts = 0;
  for (const TextBatch& batch : batches) texts += std::ssize(batch.examples);
  MeanLoss mean;
  std::int64_t weight = 0;
  for (std::int64_t done = 0; const TextBatch& batch : batches) {
    tell(done / job_.examples.texts_per_example(), texts / job_.examples.texts_per_example());
    const BatchLoss own = loss_of(batch_of(batch, {}, 0, channel), {.adapter = weights});
    mean.loss += own.weighted.sum().item<double>();
    if (own.pair_sums.defined())
      mean.pair_sums = mean.pair_sums.defined() ? mean.pair_sums + own.pair_sums.cpu() : own.pair_sums.cpu();
    weight += weight_of(batch);
    done += std::ssize(batch.examples);
  }
  verify_files();
  mean.loss /= static_cast<double>(weight);
  return mean;
}

std::optional<TrialLosses> TextTask::verify_result(const NamedTensors& values, Channel& channel) {
  const Adapter trained = adapter().with_values(values);
  const Precision exported = job_.settings.output.dtype;
  job_.tunes_whole_model() ? require_tuned(trained, job_.tuned_tensors(), exported)
                           : require_trained(trained, exported);
  // Those of the last step, since a short run has not met the others.
  std::vector<const TextExample*> texts;
  for (const TextBatch& batch : job_.examples.step(job_.steps()))
    texts.insert(texts.end(), batch.examples.begin(), batch.examples.end());
  texts.resize(std::min(texts.size(), examples_to_try * job_.examples.texts_per_example()));
  const std::vector<TextBatch> rows = job_.examples.in_rows(texts);
  const Tell tell = [&](std::int64_t, std::int64_t) {
    channel.report(ProgressEvent{"trying the adapter", 0, 1});
  };
  return try_out(job_.settings.task, channel, [&] {
    const double plain = untrained_loss(rows, tell, channel);
    const double tuned = mean_loss(rows, &trained, tell, channel).loss;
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
      write_atomically(
          file, concat("# Prompt\n", prompt, "\n\n# Base model\n", base_texts_[index],
                       job_.tunes_whole_model() ? "\n\n# At step " : "\n\n# With the adapter of step ", step,
                       "\n", text, "\n"));
    });
    channel.report(PreviewEvent{step, path, prompt, text, base_texts_[index]});
  }
}

void TextTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const {
  if (job_.tunes_whole_model())
    return export_tuned_text_model(job_.model, values, recipe_, job_.settings.output, step, path);
  export_text_lora(lora_modules(values, recipe_), recipe_, job_.settings.output, step, path);
}

}  // namespace halftune
