#include <ATen/ATen.h>

#include <algorithm>

#include "nn/trace.h"
#include "tasks/text/text_job.h"

// The members of TextJob that say what its run allocates.
namespace halftune {
namespace {

// A longer run has likely met the worst batch that there can be.
constexpr std::int64_t most_rows_to_scan = 100'000;

// Of texts that share the tokens evenly, and train on all of them.
TokenLoad full_batch(const TrainSettings& train, std::int64_t tokens) {
  const std::int64_t texts = std::min(tokens, train.pack ? 2 * train.batch_size : train.batch_size);
  TokenLoad load{std::vector(texts, tokens / texts), tokens};
  load.lengths.back() += tokens % texts;
  return load;
}

TokenLoad longest_batch(const TextJob& job) {
  const TrainSettings& train = job.settings.train;
  if (job.steps() > most_rows_to_scan / (train.batch_size * train.batches_per_step()))
    return full_batch(train, job.examples.most_tokens(train.batch_size));
  TokenLoad longest;
  for (std::int64_t step = 1; step <= job.steps(); ++step) {
    for (const TextBatch& batch : job.examples.step(step)) {
      TokenLoad load;
      for (const TextExample* example : batch.examples) load.lengths.push_back(std::ssize(example->ids));
      if (load.tokens() <= longest.tokens()) continue;
      for (const TextExample* example : batch.examples) load.trained += trained_count(*example);
      longest = load;
    }
  }
  return longest;
}

at::Tensor blank_ids(std::int64_t count) {
  return at::empty({count}, at::dtype(at::kLong).device(at::kMeta));
}

}  // namespace

std::int64_t TextJob::input_size() const { return examples.most_tokens(1); }

RunCosts TextJob::passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const {
  const TrainSettings& train = tried.train;
  TokenLoad batch;
  if (train.batch_size == settings.train.batch_size &&
      train.sequence_length == settings.train.sequence_length) {
    if (!longest_batch_) longest_batch_ = longest_batch(*this);
    batch = *longest_batch_;
  } else {
    // Texts that are cut anew may fill every row.
    batch = full_batch(train, train.sequence_length == settings.train.sequence_length
                                  ? examples.most_tokens(train.batch_size)
                                  : train.batch_size * train.sequence_length.value());
  }
  RunCosts costs;
  costs.step = trace(plan.device, TraceMode::training, [&] {
    const auto decoder = model.load(model.weights(plan.precision, at::kMeta));
    const std::vector<std::uint64_t> seeds(batch.lengths.size());
    const Pass pass{.adapter = &adapter, .dropout = {tried.adapter.dropout, seeds, batch.lengths, at::kMeta}};
    const at::Tensor states = decoder->states(blank_ids(batch.tokens()), batch.lengths, pass);
    decoder->losses(states.index_select(0, blank_ids(batch.trained)), blank_ids(batch.trained), pass);
  });
  for (const TextExample& example : examples.corpus().examples)
    costs.data_bytes += std::ssize(std::as_bytes(std::span(example.ids)));
  return costs;
}

PreviewCosts TextJob::preview_costs(const RunPlan& plan, const Adapter& adapter) const {
  constexpr std::int64_t tokens_of_a_template = 32;
  std::int64_t longest = 1;
  for (const std::string& prompt : preview_prompts())
    longest = std::max(longest, std::ssize(model.tokenizer.encode(examples.system_for(prompt) + prompt).ids));
  if (preview_format) longest += tokens_of_a_template;
  return {.together = trace(plan.device, TraceMode::inference, [&] {
            const auto decoder = model.load(model.weights(plan.precision, at::kMeta));
            KeyValueCache cache;
            decoder->next_logits(blank_ids(longest), cache, {.adapter = &adapter});
            // Only the tokens for which the cache must grow take more.
            while ((cache.length = cache.room()) < longest + settings.preview.max_tokens)
              decoder->next_logits(blank_ids(1), cache, {.adapter = &adapter});
          })};
}

}  // namespace halftune
