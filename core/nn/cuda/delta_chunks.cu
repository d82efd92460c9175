// The delta rule's work within chunks, on all of them at once. A block takes one chunk of one key head.
#include "nn/cuda/delta_rule.cuh"
#include "nn/cuda/strips.cuh"

namespace halftune::cuda {

inline constexpr int delta_square = delta_chunk * delta_chunk;

using ChunkRows = SharedHalves<delta_chunk, delta_width>;

__device__ inline Index gate_index(const Rows& gates, int token, int head) {
  return token * gates.row_stride + head;
}

__device__ inline float decay_logit(const DeltaArguments& given, int token, int head) {
  return load(given.inputs.decays.array, gate_index(given.inputs.decays, token, head)) + given.biases[head];
}

// The first four warps each get sixteen rows of [first; second] times the third's transpose.
__device__ inline Strip<delta_chunk> stacked_product(const ChunkRows& first, const ChunkRows& second,
                                                     const ChunkRows& third) {
  Strip<delta_chunk> product{};
  add_transposed_product(product, (warp_index() < 2 ? first : second).strip(warp_index() % 2 * 16), third);
  return product;
}

// Within its matrix, of one of that product's values.
__device__ inline int stacked_row(int index) {
  return warp_index() % 2 * 16 + index / 2 * 8 + lane_index() / 4;
}

// Makes the squares and the factors. A warp takes a value head, and a lane one token's column.
HALFTUNE_KERNEL(delta_squares, DeltaArguments) {
  __shared__ ChunkRows queries, keys;
  __shared__ Vector<float> products[2][delta_chunk][delta_chunk / 4 + 1];  // K K' and Q K'
  const auto product = [&](int which, int row, int column) -> float& {
    return products[which][row][column / 4].values[column % 4];
  };
  const auto chunk = static_cast<int>(blockIdx.x);
  const auto key_head = static_cast<int>(blockIdx.y);
  Staged<delta_chunk, delta_width, delta_scan_threads> staged[2];
  staged[0].fetch(chunk_in(given, given.heads, key_head, chunk));
  staged[1].fetch(chunk_in(given, given.heads, given.key_heads + key_head, chunk));
  staged[0].put(queries);
  staged[1].put(keys);
  __syncthreads();
  const Strip<delta_chunk> own = stacked_product(keys, queries, keys);
  own.each([&](int tile, int index, int column) {
    product(warp_index() / 2, stacked_row(index), column) = own.tiles[tile][index];
  });
  __syncthreads();

  const int lane = lane_index();
  const int token = chunk * delta_chunk + lane;
  const int copies = given.value_heads / given.key_heads;
  for (int copy = warp_index(); copy < copies; copy += delta_scan_threads / warp_size) {
    const int head = key_head * copies + copy;
    float write = 0;
    float decay = 1;
    if (token < given.tokens) {
      write = sigmoid(load(given.inputs.writes.array, gate_index(given.inputs.writes, token, head)));
      const float logit = decay_logit(given, token, head);
      const float softplus = fmaxf(logit, 0) + log1pf(__expf(-fabsf(logit)));
      decay = place_in_text(given, token) == 0 ? 0 : __expf(-given.rates[head] * softplus);
    }
    // The inverse with decays is that without them, times D.
    const Pointer<Half> squares = chunk_in(given, given.squares, head, chunk, 3 * delta_square) + lane;
    float inverse[delta_chunk];
    float share = 0;
    float remain = 1;
    HALFTUNE_UNROLL for (int row = 0; row < delta_chunk; ++row) {
      const float row_decay = __shfl_sync(whole_warp, decay, row);
      const float row_write = __shfl_sync(whole_warp, write, row);
      float sum = 0;
      HALFTUNE_UNROLL for (int earlier = 0; earlier < row; ++earlier) sum +=
          product(0, row, earlier) * inverse[earlier];
      inverse[row] = row == lane ? 1 : -row_write * sum;
      share = row == lane ? 1 : share * row_decay;
      remain *= row <= lane ? row_decay : 1;
      const Pointer<Half> place = squares + Index{row} * delta_chunk;
      place[0] = to_fp16(inverse[row] * share);
      place[delta_square] = to_fp16(product(1, row, lane) * share);
      place[Index{2} * delta_square] = to_fp16(share);
    }
    DeltaFactors& factors = chunk_in(given, given.factors, head, chunk, 1)[0];
    factors.remains[lane] = remain;
    factors.lasts[lane] = share;
    factors.writes[lane] = write;
  }
}

struct GradientChunk {
  ChunkRows for_outputs, for_targets, written;
  SharedHalves<delta_chunk, delta_chunk> for_scores, for_products;  // of Q K' and K K'
  float for_logs[delta_head_threads / warp_size][delta_chunk];      // of the decays' running logarithm
  float remains[delta_chunk], lasts[delta_chunk], writes[delta_chunk];
};

// This warp's sixteen rows of a memory as the scan stored it, in the order of an Across.
__device__ inline HalfStrip<delta_width> memory_rows(const DeltaArguments& given, Pointer<Half> all,
                                                     int head) {
  const auto words =
      chunk_in(given, all, head, static_cast<int>(blockIdx.x), delta_width * delta_width).as<unsigned>();
  const int first = (warp_index() * 16 + lane_index() / 4 * 2) * 8 + lane_index() % 4;
  HalfStrip<delta_width> rows;
  HALFTUNE_UNROLL for (int tile = 0; tile < delta_width / 8; ++tile) {
    HALFTUNE_UNROLL for (int row = 0; row < 2; ++row) rows.tiles[tile][row] =
        words[first + (tile / 2 * delta_width + row) * 8 + tile % 2 * 4];
  }
  return rows;
}

__device__ inline void enter_gradient_chunk(const DeltaArguments& given, int head, GradientChunk& shared) {
  const auto chunk = static_cast<int>(blockIdx.x);
  Staged<delta_chunk, delta_width, delta_head_threads> staged[3];
  staged[0].fetch(chunk_in(given, given.outputs, head, chunk));
  staged[1].fetch(chunk_in(given, given.for_targets, head, chunk));
  staged[2].fetch(chunk_in(given, given.written, head, chunk));
  // The last head may still be read.
  __syncthreads();
  if (threadIdx.x < delta_chunk) {
    const DeltaFactors& factors = chunk_in(given, given.factors, head, chunk, 1)[0];
    shared.remains[threadIdx.x] = factors.remains[threadIdx.x];
    shared.lasts[threadIdx.x] = factors.lasts[threadIdx.x];
    shared.writes[threadIdx.x] = factors.writes[threadIdx.x];
  }
  staged[0].put(shared.for_outputs);
  staged[1].put(shared.for_targets);
  staged[2].put(shared.written);
  __syncthreads();
}

// Shares the gradients of Q K' and K K', times the scale that it returns, and stores that of the writes.
__device__ inline float share_square_gradients(const DeltaArguments& given, int head, GradientChunk& shared) {
  const auto chunk = static_cast<int>(blockIdx.x);
  Strip<delta_chunk> own{};
  float peak = 0x1p-14F;
  if (warp_index() < 4) {
    const Pointer<Half> shares =
        chunk_in(given, given.squares, head, chunk, 3 * delta_square) + Index{2} * delta_square;
    own = stacked_product(shared.for_outputs, shared.for_targets, shared.written);
    own.each([&](int tile, int index, int column) {
      float& value = own.tiles[tile][index];
      const int row = stacked_row(index);
      const int token = chunk * delta_chunk + row;
      if (warp_index() >= 2) {
        if (row == column && token < given.tokens) {
          store(given.gradients.writes.array, gate_index(given.gradients.writes, token, head),
                value * (1 - shared.writes[row]) * gradient_unit(given, head));
        }
        value *= row == column ? 0 : -shared.writes[row];
      }
      value *= from_fp16(shares[row * delta_chunk + column]);
      peak = fmaxf(peak, fabsf(value));
    });
  }
  const float scale = 1024 / over_block(peak, Largest());
  if (warp_index() < 4) {
    auto& square = warp_index() < 2 ? shared.for_scores : shared.for_products;
    own.each([&](int tile, int index, int column) {
      square.values[stacked_row(index)][column] = to_fp16(own.tiles[tile][index] * scale);
    });
  }
  __syncthreads();
  return scale;
}

// A token's decay is a factor of the running decay from it on.
__device__ inline void store_decay_gradients(const DeltaArguments& given, int head,
                                             const GradientChunk& shared, float unit) {
  const int lane = lane_index();
  float sum = 0;
  for (const auto& of_warp : shared.for_logs) sum += of_warp[lane];
  HALFTUNE_UNROLL for (int step = 1; step < warp_size; step *= 2) {
    const float later = __shfl_sync(whole_warp, sum, (lane + step) % warp_size);
    if (lane + step < warp_size) sum += later;
  }
  const int token = static_cast<int>(blockIdx.x) * delta_chunk + lane;
  if (token >= given.tokens) return;
  store(given.gradients.decays.array, gate_index(given.gradients.decays, token, head),
        -sum * unit * given.rates[head] * sigmoid(decay_logit(given, token, head)));
}

// Of the queries, the keys and both gates. A warp takes sixteen of the keys' columns, transposed.
HALFTUNE_KERNEL(delta_gradients, DeltaArguments) {
  __shared__ GradientChunk shared;
  const auto chunk = static_cast<int>(blockIdx.x);
  const auto key_head = static_cast<int>(blockIdx.y);
  const int first_column = warp_index() * 16;
  Across<delta_chunk> query_words, key_words;
  query_words.fetch(chunk_in(given, given.heads, key_head, chunk) + first_column, delta_width);
  key_words.fetch(chunk_in(given, given.heads, given.key_heads + key_head, chunk) + first_column,
                  delta_width);
  Strip<delta_chunk> for_all_queries{}, for_all_keys{};
  const int copies = given.value_heads / given.key_heads;
  for (int head = key_head * copies; head < (key_head + 1) * copies; ++head) {
    const HalfStrip<delta_width> memory = memory_rows(given, given.memories, head);
    const HalfStrip<delta_width> for_memory = memory_rows(given, given.for_memories, head);
    enter_gradient_chunk(given, head, shared);
    const float scale = share_square_gradients(given, head, shared);

    // A key recalls from what came before it, and stores for what comes after it.
    Strip<delta_chunk> for_queries{}, for_recalling{}, for_storing{};
    add_transposed_product(for_queries, memory, shared.for_outputs);
    add_transposed_product(for_recalling, memory, shared.for_targets);
    add_transposed_product(for_storing, for_memory, shared.written);
    float for_last_log = 0;
    Strip<delta_width>::each([&](int tile, int index, int) {
      for_last_log += half_of(memory.tiles[tile][index / 2], index % 2) *
                      half_of(for_memory.tiles[tile][index / 2], index % 2);
    });
    for_last_log *= shared.remains[delta_chunk - 1] * scale;
    const Strip<delta_chunk> queries = *query_words;
    const Strip<delta_chunk> keys = *key_words;
    keys.each([&](int tile, int index, int token) {
      for_queries.tiles[tile][index] *= shared.remains[token] * scale;
      for_recalling.tiles[tile][index] *= -shared.remains[token] * shared.writes[token] * scale;
      for_storing.tiles[tile][index] *= shared.lasts[token] * scale;
      for_last_log += for_storing.tiles[tile][index] * keys.tiles[tile][index];
    });
    add_transposed_product(for_queries, keys.halves(), shared.for_scores);
    add_transposed_product(for_recalling, keys.halves(), shared.for_products);
    add_product(for_storing, queries.halves(), shared.for_scores);
    add_product(for_storing, keys.halves(), shared.for_products);

    const float unit = gradient_unit(given, head) / scale;
    float for_logs[delta_chunk / 8][2] = {};
    keys.each([&](int tile, int index, int) {
      const float recalling = for_recalling.tiles[tile][index];
      const float storing = for_storing.tiles[tile][index];
      for_logs[tile][index % 2] += queries.tiles[tile][index] * for_queries.tiles[tile][index] +
                                   keys.tiles[tile][index] * (recalling - storing);
      for_all_queries.tiles[tile][index] += for_queries.tiles[tile][index] * unit;
      for_all_keys.tiles[tile][index] += (recalling + storing) * unit;
    });
    for_last_log = over_warp(for_last_log);
    keys.each([&](int tile, int index, int token) {
      if (index >= 2) return;
      float sum = for_logs[tile][index];
      HALFTUNE_UNROLL for (int step = 4; step < warp_size; step *= 2) sum +=
          __shfl_xor_sync(whole_warp, sum, step);
      if (lane_index() < 4)
        shared.for_logs[warp_index()][token] = sum + (token == delta_chunk - 1 ? for_last_log : 0);
    });
    __syncthreads();
    if (warp_index() == 0) store_decay_gradients(given, head, shared, unit);
  }
  store_across(for_all_queries, chunk_in(given, given.for_heads, key_head, chunk) + first_column,
               delta_width);
  store_across(for_all_keys,
               chunk_in(given, given.for_heads, given.key_heads + key_head, chunk) + first_column,
               delta_width);
}

}  // namespace halftune::cuda
