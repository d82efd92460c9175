#pragma once

#include "parts/language_model.h"

namespace halftune {

struct PromptTokens {
  std::vector<std::int64_t> ids;
  // How many of them the next prompt is expected to begin with. The cache keeps a way back to there.
  std::int64_t lasting = 0;
  // Under dynamic rope, what a model makes of each token of a long text depends on the text's length.
  bool must_be_read_whole = false;
};

// Writes texts with one model under one pass, whose adapter must keep its values meanwhile. Of each prompt it
// reads only what differs from the last text, and writes what a new one would.
class Generator {
 public:
  // Gets each token, and returns whether to go on.
  using Take = std::function<bool(std::int64_t id)>;
  // Before each piece of the prompt, gets how many of its tokens are left to read, and returns the same.
  using Reading = std::function<bool(std::int64_t unread)>;

  Generator(const LanguageModel& model, Pass pass);

  // Throws RunError if the model overflows.
  void generate(const PromptTokens& prompt, const GenerationOptions& options, const Take& take,
                const Reading& reading = {});

  const KeyValueCache& cache() const { return cache_; }

 private:
  void go_back_to(std::int64_t length);
  at::Tensor read(std::span<const std::int64_t> ids);
  // Both return the last token's logits, or nothing if they were stopped.
  at::Tensor read_in_pieces(const PromptTokens& prompt, std::int64_t piece, const Reading& reading);
  at::Tensor read_prompt(const PromptTokens& prompt, const Reading& reading);

  const LanguageModel& model_;
  Pass pass_;
  KeyValueCache cache_;
  std::vector<std::int64_t> ids_;  // that the cache holds
  bool may_reuse_ = true;
  std::optional<CacheSnapshot> snapshot_;
};

}  // namespace halftune
