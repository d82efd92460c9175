#include <ATen/ATen.h>

#include <algorithm>

#include "nn/ops/attention.h"
#include "nn/trace.h"
#include "tasks/text/text_job.h"
#include "tasks/text/text_shapes.h"

// The members of TextJob that say what its run allocates.
namespace halftune {
namespace {

// A longer run has likely met the worst batch that there can be.
constexpr std::int64_t most_rows_to_scan = 100'000;

// Of texts that share the tokens evenly, and train on all of them.
TextShape full_batch(const TrainSettings& train, const TextExamples& examples, std::int64_t tokens) {
  const std::int64_t texts =
      std::min(tokens, (train.pack ? 2 : 1) * train.batch_size * examples.texts_per_example());
  return {tokens, tokens, texts, divided_up(tokens, texts)};
}

TextProblems blank_problems(const TextShape& shape) {
  TextProblems problems{TokenIds(std::max<std::int64_t>(shape.tokens, 2)),
                        std::vector(shape.texts, shape.tokens / shape.texts),
                        std::vector<std::int64_t>(shape.targets), std::vector<std::uint64_t>(shape.texts)};
  problems.lengths.back() += std::ssize(problems.ids) - problems.lengths.back() * shape.texts;
  return problems;
}

at::Tensor blank_ids(std::int64_t count) {
  return at::empty({count}, at::dtype(at::kLong).device(at::kMeta));
}

}  // namespace

std::int64_t TextJob::input_size() const {
  return divided_up(examples.most_tokens(1), examples.texts_per_example());
}

const TextJob::BatchShapes& TextJob::batch_shapes() const {
  if (batch_shapes_) return *batch_shapes_;
  const TrainSettings& train = settings.train;
  const std::int64_t scanned =
      std::min(steps(), most_rows_to_scan / (train.batch_size * train.batches_per_step()));
  std::vector<TextShape> all;
  for (std::int64_t step = 1; step <= scanned; ++step) {
    for (const TextBatch& batch : examples.step(step)) all.push_back(batch.shape());
  }
  BatchShapes shapes{.padded = common_shapes(all)};
  if (scanned < steps() || all.empty()) {
    shapes.longest = full_batch(train, examples, examples.most_tokens(train.batch_size));
    shapes.padded.push_back(examples.largest_shape(train.batch_size));
  } else {
    shapes.longest = std::ranges::max(all, {}, &TextShape::tokens);
  }
  return batch_shapes_.emplace(std::move(shapes));
}

TextShape TextJob::padded_shape(const TextShape& batch) const {
  return cheapest_shape(batch_shapes().padded, batch).value_or(covering_shape({&batch, 1}));
}

RunCosts TextJob::passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const {
  const TrainSettings& train = tried.train;
  const bool is_cut_alike = train.sequence_length == settings.train.sequence_length;
  const bool is_own = is_cut_alike && train.batch_size == settings.train.batch_size;
  // Texts that are cut anew may fill every row.
  const TextShape longest = is_own
                                ? batch_shapes().longest
                                : full_batch(train, examples,
                                             is_cut_alike ? examples.most_tokens(train.batch_size)
                                                          : train.batch_size * examples.texts_per_example() *
                                                                train.sequence_length.value());
  RunCosts costs;
  costs.step = trace(plan.device, TraceMode::training, [&] {
    const auto decoder = model.load(model.weights(plan.precision, at::kMeta));
    std::optional<TextShape> padded;
    if (takes_text_starts(at::kMeta))
      padded = is_own ? std::ranges::max(batch_shapes().padded, {}, &TextShape::tokens)
                      : covering_shape({&longest, 1});
    const Batch batch =
        uploaded(next_token_batch(model.stored.config, blank_problems(padded.value_or(longest)), padded,
                                  tried.adapter.dropout, at::kMeta),
                 at::kMeta);
    next_token_loss(*decoder, batch, {.adapter = &adapter, .dropout = batch.dropout});
  });
  for (const TextExample& example : examples.corpus().examples)
    costs.data_bytes += std::ssize(std::as_bytes(std::span(example.ids)));
  costs.data_bytes += reference_bytes(adapter);
  return costs;
}

// A new DoRA is not quite the model, if that is quantised.
bool TextJob::keeps_reference() const {
  return settings.task == TaskKind::dpo &&
         (!settings.adapter.init_from.empty() || settings.adapter.kind == AdapterType::dora);
}

PreviewCosts TextJob::preview_costs(const RunPlan& plan, const Adapter& adapter) const {
  constexpr std::int64_t tokens_of_a_template = 32;
  std::int64_t longest = 1;
  for (const std::string& prompt : preview_prompts())
    longest = std::max(longest, std::ssize(model.tokenizer.encode(examples.system_for(prompt) + prompt).ids));
  if (preview_format) longest += tokens_of_a_template;
  return {.together = trace(plan.device, TraceMode::inference, [&] {
            const auto decoder = model.load(model.weights(plan.precision, at::kMeta));
            KeyValueCache cache{.most_tokens = longest + settings.preview.max_tokens};
            decoder->next_logits(blank_ids(longest), cache, {.adapter = &adapter});
            // Only the tokens for which the cache must grow take more.
            while ((cache.length = cache.room()) < cache.most_tokens)
              decoder->next_logits(blank_ids(1), cache, {.adapter = &adapter});
          })};
}

}  // namespace halftune
