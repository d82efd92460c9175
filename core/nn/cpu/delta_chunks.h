#pragma once

#include "nn/cpu/small_matrices.h"

// The gated delta rule on one chunk of tokens, in the terms of nn/ops/delta_rule_paths.h.
namespace halftune {

// What the value heads of one key head share, or the gradients of that.
struct KeyChunk {
  SmallMatrix keys, key_products;  // K and K K'
  SmallMatrix queries, scores;     // Q and Q K'. Only a chunk that is read has them.

  static KeyChunk of(const SmallMatrix& keys, const SmallMatrix& queries, MatrixRoom& room) {
    const SmallMatrix columns = room.transposed(keys);
    return {keys, room.product(keys, columns), queries, room.product(queries, columns)};
  }

  KeyChunk zeros(MatrixRoom& room) const {
    const auto like = [&](const SmallMatrix& own) { return room.empty(own.rows, own.columns).zeroed(); };
    return {like(keys), like(key_products), like(queries), like(scores)};
  }

  // Passes the products' gradients on to those of the keys and queries.
  void finish(const KeyChunk& gradients) const {
    multiply_small(gradients.queries, gradients.scores, keys);
    multiply_small(gradients.keys, gradients.scores.t(), queries);
    multiply_small(gradients.keys, gradients.key_products, keys);
    multiply_small(gradients.keys, gradients.key_products.t(), keys);
  }
};

class ValueChunk {
 public:
  struct Gradients {
    SmallMatrix values;
    float* writes;  // of their logits
    float* decays;  // of their logarithms
  };

  // It changes the values.
  HALFTUNE_AVX2 ValueChunk(const KeyChunk& shared, const SmallMatrix& values, const float* writes,
                           const float* decays, const SmallMatrix& memory, MatrixRoom& room)
      : shared_(shared),
        room_(room),
        count_(values.rows),
        writes_(writes),
        memory_(memory),
        remains_(room.vector(count_)),
        shares_(room.empty(count_, count_).zeroed()),
        inverse_(room.empty(count_, count_).zeroed()) {
    const SmallMatrix overlaps = room.empty(1, count_);
    for (std::int64_t row = 0; row < count_; ++row) {
      remains_[row] = decays[row] * (row > 0 ? remains_[row - 1] : 1);
      if (row > 0) {
        scale_lanes(shares_[row], shares_[row - 1], decays[row], row);
        multiply_each(overlaps[0], shared.key_products[row], shares_[row], row);
        scale_lanes(overlaps[0], overlaps[0], -writes[row], row);
        multiply_small(SmallMatrix::over(inverse_[row], 1, count_), SmallMatrix::over(overlaps[0], 1, row),
                       inverse_);
      }
      shares_[row][row] = inverse_[row][row] = 1;
    }
    recalling_ = room.scaled(shared.keys, remains_, -1);
    storing_ = room.scaled(shared.keys, shares_[count_ - 1]);
    multiply_small(values, recalling_, memory);
    scale_by_writes(values);
    written_ = room.product(inverse_, values);
  }

  // The outputs. It must come before `advance`, and before `backward`.
  HALFTUNE_AVX2 SmallMatrix read() {
    reading_ = room_.scaled(shared_.queries, remains_);
    scores_ = room_.empty(count_, count_);
    multiply_each(scores_.data, shared_.scores.data, shares_.data, count_ * shares_.row_step);
    const SmallMatrix outputs = room_.product(reading_, memory_);
    multiply_small(outputs, scores_, written_);
    return outputs;
  }

  // Writes the memory after the chunk, which may take the place of that before it.
  HALFTUNE_AVX2 void advance(const SmallMatrix& next) const {
    scale_lanes(next.data, memory_.data, remains_[count_ - 1], next.rows * next.columns);
    multiply_small(next, storing_.t(), written_);
  }

  // Takes the memory's gradient from after the chunk to before it, and adds to the shared gradients.
  HALFTUNE_AVX2 Gradients backward(const SmallMatrix& for_outputs, const SmallMatrix& for_memory,
                                   const KeyChunk& for_shared) const {
    const SmallMatrix for_written = room_.product(storing_, for_memory);
    multiply_small(for_written, scores_.t(), for_outputs);
    const Gradients own{room_.product(inverse_.t(), for_written), room_.vector(count_), room_.vector(count_)};
    for (std::int64_t row = 0; row < count_; ++row)
      own.writes[row] = (1 - writes_[row]) * dot_lanes(own.values[row], written_[row], written_.columns);
    scale_by_writes(own.values);

    const SmallMatrix for_storing = room_.product(written_, room_.transposed(for_memory));
    const SmallMatrix memory_columns = room_.transposed(memory_);
    const SmallMatrix for_reading = room_.product(for_outputs, memory_columns);
    const SmallMatrix for_recalling = room_.product(own.values, memory_columns);
    const SmallMatrix written_columns = room_.transposed(written_);
    const SmallMatrix for_scores = room_.product(for_outputs, written_columns);
    const SmallMatrix against_products = room_.product(own.values, written_columns);

    // A token's decay weakens whatever passes it: from the earlier memory or from an earlier token, to that
    // token, a later one or the next memory.
    const std::int64_t width = storing_.columns;
    const std::int64_t size = memory_.rows * memory_.columns;
    float from_memory = remains_[count_ - 1] * dot_lanes(for_memory.data, memory_.data, size);
    float* from_tokens = room_.vector(count_);
    for (std::int64_t row = 0; row < count_; ++row)
      from_tokens[row] = dot_lanes(for_storing[row], storing_[row], width);
    for (std::int64_t row = count_ - 1; row >= 0; --row) {
      from_memory += dot_lanes(for_reading[row], reading_[row], width) +
                     dot_lanes(for_recalling[row], recalling_[row], width);
      own.decays[row] = from_memory;
      for (std::int64_t earlier = 0; earlier < row; ++earlier) {
        const float for_score = for_scores[row][earlier] * shares_[row][earlier];
        const float for_product = -against_products[row][earlier] * shares_[row][earlier];
        for_shared.scores[row][earlier] += for_score;
        for_shared.key_products[row][earlier] += for_product;
        from_tokens[earlier] +=
            for_score * shared_.scores[row][earlier] + for_product * shared_.key_products[row][earlier];
        own.decays[row] += from_tokens[earlier];
      }
      for_shared.scores[row][row] += for_scores[row][row];
      add_scaled_lanes(for_shared.queries[row], for_reading[row], remains_[row], width);
      add_scaled_lanes(for_shared.keys[row], for_recalling[row], -remains_[row], width);
      add_scaled_lanes(for_shared.keys[row], for_storing[row], shares_[count_ - 1][row], width);
    }

    scale_lanes(for_memory.data, for_memory.data, remains_[count_ - 1], size);
    multiply_small(for_memory, reading_.t(), for_outputs);
    multiply_small(for_memory, recalling_.t(), own.values);
    return own;
  }

 private:
  HALFTUNE_AVX2 void scale_by_writes(const SmallMatrix& rows) const {
    for (std::int64_t row = 0; row < count_; ++row)
      scale_lanes(rows[row], rows[row], writes_[row], rows.columns);
  }

  const KeyChunk& shared_;
  MatrixRoom& room_;
  std::int64_t count_;
  const float* writes_;                        // b
  SmallMatrix memory_;                         // S
  float* remains_;                             // e
  SmallMatrix shares_, inverse_;               // D, and the inverse in N
  SmallMatrix recalling_, storing_, reading_;  // -e K, f K and e Q
  SmallMatrix scores_, written_;               // Q K' * D, and N
};

}  // namespace halftune
