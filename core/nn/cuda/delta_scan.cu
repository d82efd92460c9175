// The only part of the delta rule that must go from chunk to chunk. A memory's columns do not meet, so a warp
// keeps sixteen of them in its registers, transposed. The next chunk comes from memory during the products.
#include "nn/cuda/delta_rule.cuh"
#include "nn/cuda/strips.cuh"

namespace halftune::cuda {

struct ScannedChunk {
  SharedHalves<delta_chunk, delta_width> queries, keys;
  SharedHalves<delta_chunk, delta_chunk> inverse, scores;
  DeltaFactors factors;
};

class ChunkScan {
 public:
  // `columns` are those of the array that the scan reads, from this head's first chunk on.
  __device__ ChunkScan(const DeltaArguments& given, Pointer<Half> columns)
      : given_(given), source_(columns) {}

  __device__ static int head() { return static_cast<int>(blockIdx.y); }
  __device__ static int first_column() { return static_cast<int>(thread_index()) / warp_size * 16; }

  __device__ void fetch(int chunk) {
    if (chunk < 0 || chunk >= given_.chunks) return;
    constexpr int square = delta_chunk * delta_chunk;
    const int key_head = head() / (given_.value_heads / given_.key_heads);
    queries_.fetch(chunk_in(given_, given_.heads, key_head, chunk));
    keys_.fetch(chunk_in(given_, given_.heads, given_.key_heads + key_head, chunk));
    const Pointer<Half> squares = chunk_in(given_, given_.squares, head(), chunk, 3 * square);
    inverse_.fetch(squares);
    scores_.fetch(squares + square);
    factor_ = chunk_in(given_, given_.factors, head(), chunk, 1).as<float>()[threadIdx.x];
    columns_.fetch(source_ + (Index{chunk} * delta_tile + first_column()), delta_width);
  }

  // Shares the chunk that was fetched, and gives this warp's columns of it.
  __device__ Strip<delta_chunk> enter(ScannedChunk& shared) const {
    static_assert(sizeof(DeltaFactors) == delta_scan_threads * sizeof(float));
    __syncthreads();
    queries_.put(shared.queries);
    keys_.put(shared.keys);
    inverse_.put(shared.inverse);
    scores_.put(shared.scores);
    reinterpret_cast<float*>(&shared.factors)[threadIdx.x] = factor_;
    __syncthreads();
    return *columns_;
  }

  __device__ void store(const Strip<delta_chunk>& strip, Pointer<Half> all, int chunk) const {
    store_across(strip, chunk_in(given_, all, head(), chunk) + first_column(), delta_width);
  }

  // Each warp's part lies together, as [key width, 16].
  __device__ void store(const Strip<delta_width>& memory, Pointer<Half> all, int chunk) const {
    const Pointer<Half> whole = chunk_in(given_, all, head(), chunk, delta_width * delta_width);
    store_across(memory, whole + Index{first_column()} * delta_width, 16);
  }

 private:
  const DeltaArguments& given_;
  Pointer<Half> source_;
  Staged<delta_chunk, delta_width, delta_scan_threads> queries_, keys_;
  Staged<delta_chunk, delta_chunk, delta_scan_threads> inverse_, scores_;
  float factor_;
  Across<delta_chunk> columns_;
};

HALFTUNE_KERNEL(delta_scan, DeltaArguments) {
  __shared__ ScannedChunk shared;
  const DeltaFactors& factors = shared.factors;
  ChunkScan scan(given, chunk_in(given, given.heads, 2 * given.key_heads + ChunkScan::head(), 0));
  const Index kept = Index{ChunkScan::head()} * delta_width * delta_width + ChunkScan::first_column();
  Strip<delta_width> memory{};
  if (given.memory) load_across(memory, given.memory + kept, delta_width);
  scan.fetch(0);
  for (int chunk = 0; chunk < given.chunks; ++chunk) {
    Strip<delta_chunk> targets = scan.enter(shared);
    scan.fetch(chunk + 1);
    if (given.memories) scan.store(memory, given.memories, chunk);
    Strip<delta_chunk> recalled{}, outputs{}, written{};
    const HalfStrip<delta_width> before = memory.halves();
    add_transposed_product(recalled, before, shared.keys);
    add_transposed_product(outputs, before, shared.queries);
    targets.each([&](int tile, int index, int token) {
      float& target = targets.tiles[tile][index];
      target = (target - factors.remains[token] * recalled.tiles[tile][index]) * factors.writes[token];
    });
    add_transposed_product(written, targets.halves(), shared.inverse);
    outputs.scale_columns([&](int token) { return factors.remains[token]; });
    add_transposed_product(outputs, written.halves(), shared.scores);
    if (given.written) scan.store(written, given.written, chunk);
    written.scale_columns([&](int token) { return factors.lasts[token]; });
    memory.scale_columns([&](int) { return factors.remains[delta_chunk - 1]; });
    add_product(memory, written.halves(), shared.keys);
    scan.store(outputs, given.outputs, chunk);
  }
  if (given.memory) store_across(memory, given.memory + kept, delta_width);
}

// It also brings the outputs' gradient from each token's scale to the head's.
HALFTUNE_KERNEL(delta_scan_backward, DeltaArguments) {
  __shared__ ScannedChunk shared;
  const DeltaFactors& factors = shared.factors;
  ChunkScan scan(given, chunk_in(given, given.outputs, ChunkScan::head(), 0));
  const float shrink = 1 / gradient_unit(given, ChunkScan::head());
  Strip<delta_width> for_memory{};
  scan.fetch(given.chunks - 1);
  for (int chunk = given.chunks - 1; chunk >= 0; --chunk) {
    Strip<delta_chunk> for_outputs = scan.enter(shared);
    scan.fetch(chunk - 1);
    for_outputs.scale_columns([&](int token) { return factors.peaks[token] * shrink; });
    scan.store(for_outputs, given.outputs, chunk);
    scan.store(for_memory, given.for_memories, chunk);
    Strip<delta_chunk> for_written{}, for_targets{};
    add_transposed_product(for_written, for_memory.halves(), shared.keys);
    for_written.scale_columns([&](int token) { return factors.lasts[token]; });
    add_product(for_written, for_outputs.halves(), shared.scores);
    add_product(for_targets, for_written.halves(), shared.inverse);
    for_memory.scale_columns([&](int) { return factors.remains[delta_chunk - 1]; });
    for_outputs.scale_columns([&](int token) { return factors.remains[token]; });
    add_product(for_memory, for_outputs.halves(), shared.queries);
    scan.store(for_targets, given.for_targets, chunk);
    for_targets.scale_columns([&](int token) { return -factors.remains[token] * factors.writes[token]; });
    add_product(for_memory, for_targets.halves(), shared.keys);
  }
}

}  // namespace halftune::cuda
