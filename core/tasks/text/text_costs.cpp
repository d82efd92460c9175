#include <algorithm>

#include "parts/decoder_sketch.h"
#include "tasks/text/text_job.h"

// The members of TextJob that say what its run allocates.
namespace halftune {
namespace {

// A longer run has likely met the worst batch that there can be.
constexpr std::int64_t most_rows_to_scan = 100'000;

TokenLoad longest_batch(const TextJob& job) {
  const TrainSettings& train = job.settings.train;
  if (job.steps() > most_rows_to_scan / (train.batch_size * train.batches_per_step())) {
    const std::int64_t tokens = job.examples.most_tokens(train.batch_size);
    return {tokens, tokens, train.pack ? 2 * train.batch_size : train.batch_size};
  }
  TokenLoad longest;
  for (std::int64_t step = 1; step <= job.steps(); ++step) {
    for (const TextBatch& batch : job.examples.step(step)) {
      TokenLoad load{.texts = std::ssize(batch.examples)};
      for (const TextExample* example : batch.examples) load.tokens += std::ssize(example->ids);
      if (load.tokens <= longest.tokens) continue;
      for (const TextExample* example : batch.examples) load.trained += trained_count(*example);
      longest = load;
    }
  }
  return longest;
}

}  // namespace

std::int64_t TextJob::input_size() const { return examples.most_tokens(1); }

RunCosts TextJob::passes(const Settings& tried, const RunPlan& plan, const NamedTensors& trainables) const {
  const TrainSettings& train = tried.train;
  TokenLoad batch;
  if (train.batch_size == settings.train.batch_size &&
      train.sequence_length == settings.train.sequence_length) {
    if (!longest_batch_) longest_batch_ = longest_batch(*this);
    batch = *longest_batch_;
  } else {
    // Texts that are cut anew may fill every row.
    const std::int64_t tokens = train.sequence_length == settings.train.sequence_length
                                    ? examples.most_tokens(train.batch_size)
                                    : train.batch_size * train.sequence_length.value();
    batch = {tokens, tokens, train.pack ? 2 * train.batch_size : train.batch_size};
  }
  Sketch step(plan.precision, plan.device, trainables, Sketch::Mode::training);
  sketch_llama_loss(step, model.stored.config, batch);
  RunCosts costs{.step = step.outline()};
  for (const TextExample& example : examples.corpus().examples)
    costs.data_bytes += std::ssize(std::as_bytes(std::span(example.ids)));
  return costs;
}

PreviewCosts TextJob::preview_costs(const RunPlan& plan, const NamedTensors& trainables) const {
  constexpr std::int64_t tokens_of_a_template = 32;
  std::int64_t longest = 1;
  for (const std::string& prompt : preview_prompts())
    longest = std::max(longest, std::ssize(model.tokenizer.encode(examples.system_for(prompt) + prompt).ids));
  Sketch sketch(plan.precision, plan.device, trainables, Sketch::Mode::inference);
  sketch_llama_writing(sketch, model.stored.config, longest + (preview_format ? tokens_of_a_template : 0),
                       settings.preview.max_tokens);
  return {.together = sketch.outline()};
}

}  // namespace halftune
