#pragma once

#include <unordered_map>

#include "tasks/tensor_cache.h"
#include "tasks/text/text_examples.h"

namespace halftune {

// The log-probabilities of a run's replies under its reference, in memory and in the cache.
//
// Rounding depends on a text's neighbours, so each is always scored in the first of the given batches that
// has it. A score is then the same whenever it is made, and the untrained model's is exactly its reference's.
class ReferenceScores {
 public:
  // Gives one for each text, on the host.
  using Score = std::function<at::Tensor(const TextBatch&)>;

  explicit ReferenceScores(std::vector<TextBatch> batches);

  bool is_open() const { return !key_.empty(); }
  // For a reference of that fingerprint.
  void open(const std::string& reference, const Score& score);
  void forget();

  // One that overflowed is never had, and reads as NaN.
  bool has(std::span<const TextBatch> wanted) const { return lacking(wanted).empty(); }
  std::vector<float> of(const TextBatch& texts) const;

  // It must be open. `tell` hears how many batches are done, and may throw.
  void complete(std::span<const TextBatch> wanted, const Score& score,
                const std::function<void(std::int64_t done, std::int64_t total)>& tell, Channel& channel);

 private:
  struct Place {
    std::size_t batch = 0;
    std::int64_t score = 0;
  };

  // The batches that are still to be scored for them, in the order of need.
  std::vector<std::size_t> lacking(std::span<const TextBatch> wanted) const;
  at::Tensor scores_of(std::size_t batch) const;
  void take(std::size_t batch, const at::Tensor& scores);
  void read_cache();
  void write_cache(Channel& channel);

  std::vector<TextBatch> batches_;
  std::vector<std::int64_t> starts_ = {0};  // of each batch's scores, and the end of the last
  std::unordered_map<const TextExample*, Place> places_;
  at::Tensor scores_;  // NaN where there is none yet
  TensorCache cache_{cache_folder() / "reference-scores"};
  std::string key_;
};

}  // namespace halftune
