#include "tasks/text/text_examples.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/seeds.h"

namespace halftune {
namespace {

CorpusOptions corpus_options(const Settings& settings, const TextModel& model, std::int64_t sequence_length) {
  CorpusOptions options{
      .sequence_length = sequence_length,
      .longest_chat = settings.train.sequence_length ? 0 : model.stored.config.context_length,
      .held_out_share = settings.validation.share,
      .of_pairs = settings.task == TaskKind::dpo,
      .chat_format = [&model] { return model.chat_format(); }};
  for (const DatasetSettings& dataset : settings.datasets) {
    options.sources.push_back({dataset.path, dataset.exclude, dataset.overlap, dataset.prefix,
                               dataset.end_of_text, dataset.loss_on, dataset.encoding, dataset.system,
                               dataset.ignore_fields, dataset.chat});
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

std::int64_t tokens_of(std::span<const TextExample> texts) {
  std::int64_t tokens = 0;
  for (const TextExample& text : texts) tokens += std::ssize(text.ids);
  return tokens;
}

}  // namespace

TextProblems TextBatch::problems() const {
  TextProblems problems{.dropout_seeds = dropout_seeds};
  for (const TextExample* example : examples) {
    for (std::size_t index = 0; index < example->ids.size(); ++index) {
      if (example->trained[index]) problems.places.push_back(std::ssize(problems.ids) - 1);
      problems.ids.push_back(example->ids[index]);
    }
    problems.lengths.push_back(std::ssize(example->ids));
  }
  return problems;
}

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
    : texts_per_example_(settings.task == TaskKind::dpo ? 2 : 1),
      seed_(settings.train.seed),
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
  for (std::size_t index = 0; index < corpus_.examples.size(); index += texts_per_example_) {
    const auto texts = std::span(corpus_.examples).subspan(index, texts_per_example_);
    shown.insert(shown.end(), settings.datasets[texts[0].source].repeats.value_or(1), index);
    lengths.resize(shown.size(), tokens_of(texts));
  }
  if (settings.train.pack) {
    rows_ = pack_rows(lengths, row_room(), seed_);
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
  return {tokens, tokens, batch_size * in_a_row * texts_per_example_, std::min(tokens, sequence_length_)};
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

std::string TextExamples::only_system() const {
  std::set<std::string_view> systems;
  for (const TextExample& example : corpus_.examples) {
    if (example.is_chat) systems.insert(example.system);
  }
  return std::string(systems.size() == 1 ? *systems.begin() : "");
}

std::optional<bool> TextExamples::usual_thinking() const {
  std::map<std::optional<bool>, std::int64_t> counts = {{std::nullopt, 0}};
  for (const TextExample& example : corpus_.examples) counts[example.thinking] += example.is_chat ? 1 : 0;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

std::vector<TextBatch> TextExamples::step(std::int64_t step) const {
  std::vector<TextBatch> parts;
  for (const MicroBatch& draws : batches_->step(step)) {
    TextBatch& batch = parts.emplace_back();
    for (const Draw& draw : draws) {
      Random seeds(derive_seed(seed_, Purpose::dropout, draw.position));
      for (const std::size_t index : rows_[draw.example]) {
        for (const TextExample& text : std::span(corpus_.examples).subspan(index, texts_per_example_)) {
          batch.examples.push_back(&text);
          batch.dropout_seeds.push_back(seeds.next());
        }
      }
    }
  }
  return parts;
}

std::vector<TextBatch> TextExamples::in_rows(std::span<const TextExample* const> texts) const {
  std::vector<TextBatch> rows;
  for (std::int64_t room = 0; !texts.empty(); texts = texts.subspan(texts_per_example_)) {
    const std::int64_t tokens = tokens_of({texts.front(), static_cast<std::size_t>(texts_per_example_)});
    if (tokens > room) {
      rows.emplace_back();
      room = row_room();
    }
    room -= tokens;
    std::ranges::copy(texts.first(texts_per_example_), std::back_inserter(rows.back().examples));
  }
  return rows;
}

std::vector<TextBatch> TextExamples::held_out_rows() const {
  std::vector<const TextExample*> texts;
  texts.reserve(corpus_.held_out.size());
  for (const TextExample& text : corpus_.held_out) texts.push_back(&text);
  return in_rows(texts);
}

std::int64_t trained_count(const TextExample& example) {
  return std::count(example.trained.begin(), example.trained.end(), true);
}

void add_tokens(Hasher& hasher, const TextExample& example) {
  hasher.add(std::as_bytes(std::span(example.ids)));
  hasher.add(std::string(example.trained.begin(), example.trained.end()));
}

std::string fingerprint(const std::vector<TextExample>& examples) {
  Hasher hasher;
  for (const TextExample& example : examples) add_tokens(hasher, example);
  return hasher.hex();
}

}  // namespace halftune
