#include "tasks/text/text_examples.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "base/seeds.h"

namespace halftune {
namespace {

CorpusOptions corpus_options(const Settings& settings, const TextModel& model, std::int64_t sequence_length) {
  CorpusOptions options{
      .sequence_length = sequence_length,
      .longest_chat = settings.train.sequence_length ? 0 : model.stored.config.context_length,
      .held_out_share = settings.validation.share,
      .chat_format = [&model] { return model.chat_format(); }};
  for (const DatasetSettings& dataset : settings.datasets) {
    options.sources.push_back({dataset.path, dataset.exclude, dataset.overlap, dataset.prefix,
                               dataset.end_of_text, dataset.loss_on, dataset.encoding, dataset.system,
                               dataset.ignore_fields});
  }
  return options;
}

// A tokenizer can be given tokens without the model's being given rows for them.
void require_known_tokens(const Corpus& corpus, const TextModel& model) {
  for (const auto* examples : {&corpus.examples, &corpus.held_out}) {
    for (const TextExample& example : *examples) {
      const TokenId id = std::ranges::max(example.ids);
      if (id < model.stored.config.vocabulary) continue;
      throw InputError(corpus.files[example.file].path.string(), ": line ", example.line, ": the token ",
                       model.tokenizer.decode({&id, 1}), " is in the tokenizer of ", model.name.string(),
                       ", but the model has no embedding for it. Take it out of the text or the template.");
    }
  }
}

}  // namespace

TextShape TextBatch::shape() const {
  TextShape shape{.texts = std::ssize(examples)};
  for (const TextExample* example : examples) {
    shape.tokens += std::ssize(example->ids);
    shape.targets += trained_count(*example);
    shape.longest = std::max(shape.longest, std::ssize(example->ids));
  }
  return shape;
}

TextExamples::TextExamples(const Settings& settings, const TextModel& model, const std::stop_token& stop)
    : seed_(settings.train.seed),
      sequence_length_(settings.train.sequence_length.value_or(
          std::min(TrainSettings::default_sequence_length, model.stored.config.context_length))),
      corpus_(read_corpus(corpus_options(settings, model, sequence_length_), model.tokenizer, stop)) {
  require_known_tokens(corpus_, model);
  // Unset, it grows to fit the conversations, with a little room for those that are added later.
  constexpr std::int64_t length_step = 256;
  for (const auto* side : {&corpus_.examples, &corpus_.held_out}) {
    for (const TextExample& example : *side) {
      if (const std::int64_t length = std::ssize(example.ids); length > sequence_length_) {
        sequence_length_ =
            std::min((length / length_step + 1) * length_step, model.stored.config.context_length);
      }
    }
  }
  std::vector<std::size_t> shown;
  std::vector<std::int64_t> lengths;
  for (std::size_t index = 0; const TextExample& example : corpus_.examples) {
    shown.insert(shown.end(), settings.datasets[example.source].repeats.value_or(1), index++);
    lengths.resize(shown.size(), std::ssize(example.ids));
  }
  if (settings.train.pack) {
    rows_ = pack_rows(lengths, sequence_length_, seed_);
  } else {
    for (std::size_t item = 0; item < shown.size(); ++item) rows_.push_back({item});
  }
  for (std::vector<std::size_t>& row : rows_) {
    std::int64_t length = 0;
    for (std::size_t& item : row) length += lengths[std::exchange(item, shown[item])];
    row_lengths_.push_back(length);
  }
  std::ranges::sort(row_lengths_, std::greater());
  // Texts lie one after another, so any rows can share a batch.
  batches_.emplace(std::vector<std::int64_t>(rows_.size()), settings.train.batch_size,
                   settings.train.batches_per_step(), seed_);
}

std::int64_t TextExamples::most_tokens(std::int64_t batch_size) const {
  return std::accumulate(row_lengths_.begin(),
                         row_lengths_.begin() + std::min(batch_size, std::ssize(row_lengths_)),
                         std::int64_t{0});
}

TextShape TextExamples::largest_shape(std::int64_t batch_size) const {
  const std::int64_t tokens = TextShape::rounded(most_tokens(batch_size));
  const std::int64_t in_a_row = std::ssize(std::ranges::max(rows_, {}, &std::vector<std::size_t>::size));
  return {tokens, tokens, batch_size * in_a_row, std::min(tokens, sequence_length_)};
}

bool TextExamples::has_chats() const { return std::ranges::any_of(corpus_.examples, &TextExample::is_chat); }

std::string TextExamples::system_for(const std::string& prompt) const {
  std::map<std::string_view, std::int64_t> counts;
  std::string_view usual;
  for (const auto* side : {&corpus_.examples, &corpus_.held_out}) {
    for (const TextExample& example : *side) {
      if (!example.is_chat) continue;
      if (example.prompt == prompt) return example.system;
      const std::int64_t count = ++counts[example.system];
      if (count > counts[usual]) usual = example.system;
    }
  }
  return std::string(usual);
}

std::vector<TextBatch> TextExamples::step(std::int64_t step) const {
  std::vector<TextBatch> parts;
  for (const MicroBatch& draws : batches_->step(step)) {
    TextBatch& batch = parts.emplace_back();
    for (const Draw& draw : draws) {
      Random seeds(derive_seed(seed_, Purpose::dropout, draw.position));
      for (const std::size_t index : rows_[draw.example]) {
        batch.examples.push_back(&corpus_.examples[index]);
        batch.dropout_seeds.push_back(seeds.next());
      }
    }
  }
  return parts;
}

std::int64_t trained_count(const TextExample& example) {
  return std::count(example.trained.begin(), example.trained.end(), true);
}

std::string fingerprint(const std::vector<TextExample>& examples) {
  Hasher hasher;
  for (const TextExample& example : examples) {
    hasher.add(std::as_bytes(std::span(example.ids)));
    hasher.add(std::string(example.trained.begin(), example.trained.end()));
  }
  return hasher.hex();
}

}  // namespace halftune
