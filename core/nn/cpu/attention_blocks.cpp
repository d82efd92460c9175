#include "nn/cpu/attention_blocks.h"

#include <stdexcept>

#ifdef __x86_64__

#include <cmath>
#include <limits>
#include <numbers>

#include "nn/cpu/patches.h"

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {
namespace {

constexpr std::int64_t query_block = AttentionHead::query_block;
constexpr std::int64_t key_block = 96;

float score_factor(const AttentionHead& head) { return 1 / std::sqrt(static_cast<float>(head.width)); }

// Some tokens of one head.
struct HeadRows {
  Stretch tokens;
  std::int64_t width = 0;
  std::int64_t step = 0;
  std::int64_t head = 0;  // counted from that at which the array begins

  std::int64_t start() const { return tokens.first * step + head * width; }
};

// Into [tokens, width].
template <Precision Type>
HALFTUNE_AVX2 void widen_rows(const void* array, HeadRows which, float factor, float* rows) {
  const auto* from = static_cast<const Stored<Type>*>(array) + which.start();
  for (std::int64_t token = 0; token < which.tokens.count; ++token, from += which.step) {
    for (std::int64_t at = 0; at < which.width; at += lanes)
      _mm256_store_ps(rows + token * which.width + at, load_lanes<Type>(from + at) * factor);
  }
}

template <Precision Type>
HALFTUNE_AVX2 void narrow_rows(const float* rows, HeadRows which, float factor, void* array) {
  auto* to = static_cast<Stored<Type>*>(array) + which.start();
  for (std::int64_t token = 0; token < which.tokens.count; ++token, to += which.step) {
    for (std::int64_t at = 0; at < which.width; at += lanes)
      store_lanes<Type>(to + at, _mm256_load_ps(rows + token * which.width + at) * factor, lanes);
  }
}

HeadRows all_keys(const AttentionHead& head) { return {{0, head.keys}, head.width, head.key_step}; }

// Both sides are multiples of the lanes.
HALFTUNE_AVX2 void transpose_block(const float* from, std::int64_t rows, std::int64_t columns, float* to) {
  for (std::int64_t row = 0; row < rows; row += lanes) {
    for (std::int64_t column = 0; column < columns; column += lanes) {
      __m256 square[lanes];
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane)
        square[lane] = _mm256_load_ps(from + (row + lane) * columns + column);
      transpose_lanes(square);
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane)
        _mm256_store_ps(to + (column + lane) * rows + row, square[lane]);
    }
  }
}

// One vector for each query of a block, both ways round.
struct QueryVectors {
  explicit QueryVectors(const AttentionHead& of)
      : head(of), rows(query_block * of.width), columns(query_block * of.width) {}

  // Past the last query they are zeros.
  void read(const void* array, Precision type, HeadRows queries, float factor) const {
    HALFTUNE_FOR_TYPE(widen_rows, type)(array, queries, factor, rows.data());
    std::fill(rows.data() + queries.tokens.count * head.width, rows.data() + query_block * head.width, 0.0F);
    transpose_block(rows.data(), query_block, head.width, columns.data());
  }

  void clear() const { std::fill_n(columns.data(), query_block * head.width, 0.0F); }

  void write_columns(void* array, Precision type, HeadRows queries, float factor) const {
    transpose_block(columns.data(), head.width, query_block, rows.data());
    HALFTUNE_FOR_TYPE(narrow_rows, type)(rows.data(), queries, factor, array);
  }

  const AttentionHead& head;
  Scratch rows;     // [query_block, width]
  Scratch columns;  // [width, query_block]
};

// One vector for each key. A block is [keys, query_block].
struct KeyVectors {
  explicit KeyVectors(const AttentionHead& of) : head(of), rows(of.keys * of.width) {
    std::fill_n(rows.data(), of.keys * of.width, 0.0F);
  }
  KeyVectors(const AttentionHead& of, const void* array) : head(of), rows(of.keys * of.width) {
    HALFTUNE_FOR_TYPE(widen_rows, of.type)(array, all_keys(of), 1, rows.data());
  }

  float* at(Stretch keys) const { return rows.data() + keys.first * head.width; }

  // block = these * the queries' vectors
  void dot(Stretch keys, const QueryVectors& queries, float* block) const {
    multiply_cached(
        {at(keys), head.width, 1, queries.columns.data(), query_block, block, query_block, head.width, false},
        keys.count, query_block);
  }

  // Each query's vector gains these, weighted by the block.
  void add_to(Stretch keys, const float* block, const QueryVectors& queries) const {
    multiply_cached(
        {at(keys), 1, head.width, block, query_block, queries.columns.data(), query_block, keys.count},
        head.width, query_block);
  }

  // Each of these gains the queries' vectors, weighted by the block.
  void add_from(Stretch keys, const float* block, const QueryVectors& queries, std::int64_t count) const {
    multiply_cached({block, query_block, 1, queries.rows.data(), head.width, at(keys), head.width, count},
                    keys.count, head.width);
  }

  const AttentionHead& head;
  Scratch rows;
};

template <typename Use>
void for_each_query_block(const AttentionHead& head, QueryShare share, const Use& use) {
  const std::int64_t blocks = divided_up(head.queries, query_block);
  for (std::int64_t turn = share.index; turn < blocks * head.sharers; turn += share.count) {
    // A short block costs as much as a whole one, so it comes first, where a causal query sees few keys.
    const std::int64_t end = head.queries - (blocks - 1 - turn / head.sharers) * query_block;
    const Stretch queries{std::max<std::int64_t>(end - query_block, 0), std::min(end, query_block)};
    use(HeadRows{queries, head.width, head.query_step, turn % head.sharers});
  }
}

// The keys that each query of a block sees. Past the last query, they are that one's.
struct alignas(32) VisibleKeys {
  VisibleKeys(const AttentionHead& head, Stretch queries) {
    for (std::int64_t index = 0; index < query_block; ++index) {
      const std::int64_t query = queries.first + std::min(index, queries.count - 1);
      const bool causal = head.first_keys != nullptr;
      first[index] = static_cast<std::int32_t>(causal ? head.first_keys[query] : 0);
      last[index] = static_cast<std::int32_t>(causal ? head.keys - head.queries + query : head.keys - 1);
    }
  }

  template <typename Use>
  void for_each_block(const Use& use) const {
    const Stretch all{first.front(), last.back() + 1 - first.front()};
    for (std::int64_t index = 0; index * key_block < all.count; ++index) use(all.piece(index, key_block));
  }

  // Wherever a query does not see a key.
  HALFTUNE_AVX2 void fill_hidden(float* block, Stretch keys, float value) const {
    for (std::int64_t key = keys.first; key < keys.first + keys.count; ++key, block += query_block) {
      if (key >= first.back() && key <= last.front()) continue;
      const __m256i own = _mm256_set1_epi32(static_cast<std::int32_t>(key));
      for (std::int64_t query = 0; query < query_block; query += lanes) {
        const __m256i hidden =
            _mm256_cmpgt_epi32(_mm256_load_si256(reinterpret_cast<const __m256i*>(&first[query])), own) |
            _mm256_cmpgt_epi32(own, _mm256_load_si256(reinterpret_cast<const __m256i*>(&last[query])));
        _mm256_store_ps(block + query, _mm256_blendv_ps(_mm256_load_ps(block + query), _mm256_set1_ps(value),
                                                        _mm256_castsi256_ps(hidden)));
      }
    }
  }

  std::array<std::int32_t, query_block> first{};
  std::array<std::int32_t, query_block> last{};
};

// For each query, over the keys so far.
struct alignas(32) RunningSoftmax {
  RunningSoftmax() { highest.fill(std::numeric_limits<float>::lowest()); }

  std::array<float, query_block> highest;
  std::array<float, query_block> sums{};
};

// Turns scores into weights below the highest score so far, and brings what was summed before under it too.
HALFTUNE_AVX2 void weigh_scores(float* block, Stretch keys, RunningSoftmax& softmax,
                                const QueryVectors& output) {
  constexpr std::int64_t vectors = query_block / lanes;
  __m256 highest[vectors];
#pragma GCC unroll 6
  for (std::int64_t at = 0; at < vectors; ++at) highest[at] = _mm256_load_ps(&softmax.highest[at * lanes]);
  for (const float* row = block; row < block + keys.count * query_block; row += query_block) {
#pragma GCC unroll 6
    for (std::int64_t at = 0; at < vectors; ++at)
      highest[at] = _mm256_max_ps(highest[at], _mm256_load_ps(row + at * lanes));
  }
  for (std::int64_t query = 0; query < query_block; query += lanes) {
    const __m256 top = highest[query / lanes];
    const __m256 shrink = power_of_two(_mm256_load_ps(&softmax.highest[query]) - top);
    __m256 sum = _mm256_setzero_ps();
    for (float* at = block + query; at < block + keys.count * query_block; at += query_block) {
      const __m256 weight = power_of_two(_mm256_load_ps(at) - top);
      _mm256_store_ps(at, weight);
      sum += weight;
    }
    _mm256_store_ps(&softmax.highest[query], top);
    _mm256_store_ps(&softmax.sums[query], _mm256_load_ps(&softmax.sums[query]) * shrink + sum);
    for (std::int64_t row = 0; row < output.head.width; ++row) {
      float* at = output.columns.data() + row * query_block + query;
      _mm256_store_ps(at, _mm256_load_ps(at) * shrink);
    }
  }
}

HALFTUNE_AVX2 void divide_by_sums(const QueryVectors& output, const RunningSoftmax& softmax) {
  for (std::int64_t at = 0; at < output.head.width * query_block; at += lanes) {
    float* place = output.columns.data() + at;
    _mm256_store_ps(place, _mm256_load_ps(place) / _mm256_load_ps(&softmax.sums[at % query_block]));
  }
}

// Of each query's output with its gradient.
HALFTUNE_AVX2 void column_dots(const QueryVectors& one, const QueryVectors& other, float* dots) {
  for (std::int64_t query = 0; query < query_block; query += lanes) {
    __m256 sum = _mm256_setzero_ps();
    for (std::int64_t at = query; at < one.head.width * query_block; at += query_block)
      sum += _mm256_load_ps(one.columns.data() + at) * _mm256_load_ps(other.columns.data() + at);
    _mm256_storeu_ps(dots + query, sum);
  }
}

// Scores become weights, and the weights' gradients become those of the scores.
HALFTUNE_AVX2 void differentiate_softmax(float* scores, float* gradients, std::int64_t keys,
                                         const float* log_sums, const float* dots) {
  for (std::int64_t query = 0; query < query_block; query += lanes) {
    const __m256 log_sum = _mm256_loadu_ps(log_sums + query);
    const __m256 dot = _mm256_loadu_ps(dots + query);
    for (std::int64_t at = query; at < keys * query_block; at += query_block) {
      const __m256 weight = power_of_two(_mm256_load_ps(scores + at) - log_sum);
      _mm256_store_ps(scores + at, weight);
      _mm256_store_ps(gradients + at, weight * (_mm256_load_ps(gradients + at) - dot));
    }
  }
}

}  // namespace

void attend(const AttentionHead& head, QueryShare share) {
  const KeyVectors key(head, head.key);
  const KeyVectors value(head, head.value);
  const QueryVectors query(head);
  const QueryVectors output(head);
  const Scratch block(key_block * query_block);
  for_each_query_block(head, share, [&](HeadRows queries) {
    query.read(head.query, head.type, queries, score_factor(head) * std::numbers::log2e_v<float>);
    output.clear();
    RunningSoftmax softmax;
    const VisibleKeys visible(head, queries.tokens);
    visible.for_each_block([&](Stretch keys) {
      key.dot(keys, query, block.data());
      visible.fill_hidden(block.data(), keys, -std::numeric_limits<float>::infinity());
      weigh_scores(block.data(), keys, softmax, output);
      // No power of two is quite 0.
      visible.fill_hidden(block.data(), keys, 0);
      value.add_to(keys, block.data(), output);
    });
    divide_by_sums(output, softmax);
    output.write_columns(head.output, Precision::fp32, queries, 1);
    float* log_sums = head.log_sums + queries.head * head.queries + queries.tokens.first;
    for (std::int64_t index = 0; index < queries.tokens.count; ++index)
      log_sums[index] = softmax.highest[index] + std::log2(softmax.sums[index]);
  });
}

void attention_gradients(const AttentionHead& head, QueryShare share, const AttentionGradients& gradients) {
  const KeyVectors key(head, head.key);
  const KeyVectors value(head, head.value);
  const KeyVectors for_key(head);
  const KeyVectors for_value(head);
  const QueryVectors query(head);
  const QueryVectors output(head);
  const QueryVectors for_output(head);
  const QueryVectors for_query(head);
  const Scratch weights(key_block * query_block);
  const Scratch for_scores(key_block * query_block);
  for_each_query_block(head, share, [&](HeadRows queries) {
    const std::int64_t count = queries.tokens.count;
    query.read(head.query, head.type, queries, score_factor(head) * std::numbers::log2e_v<float>);
    output.read(head.output, Precision::fp32, queries, 1);
    for_output.read(gradients.output, head.type, queries, 1);
    for_query.clear();
    std::array<float, query_block> log_sums{};
    std::array<float, query_block> dots{};
    std::copy_n(head.log_sums + queries.head * head.queries + queries.tokens.first, count, log_sums.begin());
    column_dots(output, for_output, dots.data());
    const VisibleKeys visible(head, queries.tokens);
    visible.for_each_block([&](Stretch keys) {
      key.dot(keys, query, weights.data());
      value.dot(keys, for_output, for_scores.data());
      differentiate_softmax(weights.data(), for_scores.data(), keys.count, log_sums.data(), dots.data());
      visible.fill_hidden(weights.data(), keys, 0);
      visible.fill_hidden(for_scores.data(), keys, 0);
      key.add_to(keys, for_scores.data(), for_query);
      for_key.add_from(keys, for_scores.data(), query, count);
      for_value.add_from(keys, weights.data(), for_output, count);
    });
    for_query.write_columns(gradients.query, head.type, queries, score_factor(head));
  });
  const auto narrow = HALFTUNE_FOR_TYPE(narrow_rows, gradients.key_type);
  // The queries held the scores' factor, to base 2.
  narrow(for_key.rows.data(), all_keys(head), std::numbers::ln2_v<float>, gradients.key);
  narrow(for_value.rows.data(), all_keys(head), 1, gradients.value);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#else

void halftune::attend(const AttentionHead&, QueryShare) { throw std::logic_error("no AVX2"); }
void halftune::attention_gradients(const AttentionHead&, QueryShare, const AttentionGradients&) {
  throw std::logic_error("no AVX2");
}

#endif
