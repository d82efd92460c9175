#pragma once

#include "base/hash.h"
#include "data/batches.h"
#include "data/text/corpus.h"
#include "tasks/losses.h"
#include "tasks/text/text_model.h"

namespace halftune {

// The texts of one forward pass, one after another.
struct TextBatch {
  std::vector<const TextExample*> examples;
  std::vector<std::uint64_t> dropout_seeds;

  TextShape shape() const;
  TextProblems problems() const;
};

// The texts of all of a project's datasets, and the order in which they are trained on.
class TextExamples {
 public:
  TextExamples(const Settings& settings, const TextModel& model, const std::stop_token& stop);

  const Corpus& corpus() const { return corpus_; }
  std::int64_t sequence_length() const { return sequence_length_; }
  // Two for a preference pair, which are never parted.
  std::int64_t texts_per_example() const { return texts_per_example_; }
  // Of a batch of the longest rows.
  std::int64_t most_tokens(std::int64_t batch_size) const;
  // Holds any such batch that is nearly as large.
  TextShape largest_shape(std::int64_t batch_size) const;
  bool has_chats() const;
  // The system message of a conversation that opens with this question, or else the commonest. May be empty.
  std::string system_for(const std::string& prompt) const;
  // That which every trained conversation has. Empty if they differ.
  std::string only_system() const;
  // The enable_thinking of most trained conversations. Unset if most have none.
  std::optional<bool> usual_thinking() const;
  const BatchPlan& batches() const { return *batches_; }
  std::vector<TextBatch> step(std::int64_t step) const;
  // In their order, a packed row at a time.
  std::vector<TextBatch> in_rows(std::span<const TextExample* const> texts) const;
  std::vector<TextBatch> held_out_rows() const;

 private:
  std::int64_t row_room() const { return texts_per_example_ * sequence_length_; }

  std::int64_t texts_per_example_;
  std::int64_t seed_;
  std::int64_t sequence_length_;
  Corpus corpus_;
  std::vector<std::vector<std::size_t>> rows_;  // of one example each unless packed, with repeats written out
  std::vector<std::int64_t> row_lengths_;       // longest first
  std::optional<BatchPlan> batches_;
};

std::int64_t trained_count(const TextExample& example);

// These are of the tokens and which of them are trained, but not of where the files lie.
void add_tokens(Hasher& hasher, const TextExample& example);
std::string fingerprint(const std::vector<TextExample>& examples);

}  // namespace halftune
