#include "tasks/text/reference_scores.h"

#include <ATen/ATen.h>

#include <chrono>
#include <cmath>

#include "base/hash.h"

namespace halftune {
namespace {

// Then a killed run loses little, and processes soon have each other's scores.
constexpr std::chrono::seconds longest_uncached{10};

}  // namespace

ReferenceScores::ReferenceScores(std::vector<TextBatch> batches) : batches_(std::move(batches)) {
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    std::int64_t next = starts_.back();
    for (const TextExample* text : batches_[batch].examples) places_.try_emplace(text, Place{batch, next++});
    starts_.push_back(next);
  }
  forget();
}

void ReferenceScores::forget() {
  scores_ = at::full({starts_.back()}, NAN, at::kFloat);
  key_.clear();
}

// The first batch's scores are part of the key. They tell of what no fingerprint does, such as other kernels.
void ReferenceScores::open(const std::string& reference, const Score& score) {
  take(0, score(batches_.front()));
  Hasher key;
  key.add(reference).add(std::as_bytes(std::span(scores_.const_data_ptr<float>(), starts_[1])));
  key.add(std::as_bytes(std::span(starts_)));
  for (const TextBatch& batch : batches_) {
    for (const TextExample* text : batch.examples) add_tokens(key, *text);
  }
  key_ = key.hex();
  read_cache();
}

std::vector<float> ReferenceScores::of(const TextBatch& texts) const {
  std::vector<float> scores;
  scores.reserve(texts.examples.size());
  for (const TextExample* text : texts.examples)
    scores.push_back(scores_.const_data_ptr<float>()[places_.at(text).score]);
  return scores;
}

std::vector<std::size_t> ReferenceScores::lacking(std::span<const TextBatch> wanted) const {
  std::vector<std::size_t> batches;
  std::set<std::size_t> seen;
  for (const TextBatch& texts : wanted) {
    for (const TextExample* text : texts.examples) {
      const Place& place = places_.at(text);
      if (std::isnan(scores_.const_data_ptr<float>()[place.score]) && seen.insert(place.batch).second)
        batches.push_back(place.batch);
    }
  }
  return batches;
}

at::Tensor ReferenceScores::scores_of(std::size_t batch) const {
  return scores_.slice(0, starts_[batch], starts_[batch + 1]);
}

// An infinite score would give a loss of 0, and hide the overflow.
void ReferenceScores::take(std::size_t batch, const at::Tensor& scores) {
  scores_of(batch).copy_(scores.masked_fill(scores.isinf(), NAN));
}

void ReferenceScores::read_cache() {
  const NamedTensors entry = cache_.read(key_);
  if (!entry.empty()) scores_ = at::where(scores_.isnan(), entry.at("scores"), scores_);
}

// Another process may have added to the entry.
void ReferenceScores::write_cache(Channel& channel) {
  read_cache();
  cache_.put(key_, {{"scores", scores_}}, channel);
}

void ReferenceScores::complete(std::span<const TextBatch> wanted, const Score& score,
                               const std::function<void(std::int64_t, std::int64_t)>& tell,
                               Channel& channel) {
  const std::vector<std::size_t> batches = lacking(wanted);
  auto cached_at = std::chrono::steady_clock::now();
  for (std::int64_t done = 0; const std::size_t batch : batches) {
    tell(done++, std::ssize(batches));
    if (scores_of(batch).isnan().any().item<bool>()) take(batch, score(batches_[batch]));
    const auto now = std::chrono::steady_clock::now();
    if (done < std::ssize(batches) && now - cached_at < longest_uncached) continue;
    write_cache(channel);
    cached_at = now;
  }
}

}  // namespace halftune
