#include "nn/cpu/delta_rule.h"

#include <stdexcept>

#ifdef __x86_64__

#include <cmath>
#include <vector>

#include "nn/cpu/delta_chunks.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

// A strong decay makes denormal numbers, which are slow.
class FlushedDenormals {
 public:
  FlushedDenormals() { _mm_setcsr(earlier_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushedDenormals(const FlushedDenormals&) = delete;
  FlushedDenormals& operator=(const FlushedDenormals&) = delete;
  ~FlushedDenormals() { _mm_setcsr(earlier_); }

 private:
  unsigned earlier_ = _mm_getcsr();
};

// One head's queries, keys or values in one chunk, with what their gradient needs.
struct ConvolvedHead {
  std::int64_t channel = 0;
  SmallMatrix rows, slopes;
  float length = 0;          // that each row was given, unless it is 0
  float* factors = nullptr;  // which did that
};

template <Precision Type>
class DeltaHead {
 public:
  DeltaHead(const DeltaArrays& arrays, std::int64_t key_head, Stretch text)
      : arrays_(arrays),
        config_(arrays.config),
        key_head_(key_head),
        copies_(config_.value_heads / config_.key_heads),
        text_(text),
        chunks_(divided_up(text.count, delta_chunk_tokens)),
        size_(config_.key_width * config_.value_width),
        key_room_(room_size()),
        value_room_(room_size()) {}

  HALFTUNE_AVX2 void forward() {
    const Scratch own(arrays_.memory == nullptr ? copies_ * size_ : 0);
    float* memories = arrays_.memory == nullptr ? SmallMatrix::over(own.data(), copies_, size_).zeroed().data
                                                : arrays_.memory + key_head_ * copies_ * size_;
    for (std::int64_t index = 0; index < chunks_; ++index) {
      enter(index, /*is_read=*/true);
      for (std::int64_t copy = 0; copy < copies_; ++copy) {
        const SmallMatrix memory = memory_in(memories, copy);
        ValueChunk chunk = enter_value_head(copy, memory);
        normalise_and_gate(chunk.read());
        if (index + 1 < chunks_ || arrays_.memory != nullptr) chunk.advance(memory);
      }
    }
  }

  HALFTUNE_AVX2 void backward() {
    const Scratch memories(delta_memory_values(config_, text_.count));
    SmallMatrix::over(memories.data(), copies_, size_).zeroed();
    for (std::int64_t index = 0; index + 1 < chunks_; ++index) {
      enter(index, /*is_read=*/false);
      for (std::int64_t copy = 0; copy < copies_; ++copy) {
        enter_value_head(copy, memory_in(memories.data(), index * copies_ + copy))
            .advance(memory_in(memories.data(), (index + 1) * copies_ + copy));
      }
    }
    const Scratch for_memories(copies_ * size_);
    SmallMatrix::over(for_memories.data(), copies_, size_).zeroed();
    const std::int64_t carried = (config_.taps - 1) * std::max(config_.key_width, config_.value_width);
    std::vector<float> later((2 + copies_) * carried);
    for (std::int64_t index = chunks_ - 1; index >= 0; --index) {
      enter(index, /*is_read=*/true);
      const KeyChunk for_shared = shared_.zeros(key_room_);
      for (std::int64_t copy = 0; copy < copies_; ++copy) {
        ValueChunk chunk = enter_value_head(copy, memory_in(memories.data(), index * copies_ + copy));
        const SmallMatrix outputs = chunk.read();
        normalise_and_gate(outputs);
        const auto gradients = chunk.backward(outputs, memory_in(for_memories.data(), copy), for_shared);
        store_gate_gradients(gradients);
        convolve_backward(values_, gradients.values, later.data() + (2 + copy) * carried);
      }
      shared_.finish(for_shared);
      convolve_backward(queries_, for_shared.queries, later.data());
      convolve_backward(keys_, for_shared.keys, later.data() + carried);
    }
  }

 private:
  // Enough for a chunk's matrices, and two of the memory's size.
  std::int64_t room_size() const {
    const std::int64_t rows = std::min(rounded_up(text_.count, lanes), delta_chunk_tokens);
    return 16 * rows * (std::max(config_.key_width, config_.value_width) + rows) + 2 * size_;
  }

  bool is_backward() const { return arrays_.gradients.mixed.data != nullptr; }

  SmallMatrix memory_in(float* all, std::int64_t index) const {
    return SmallMatrix::over(all + index * size_, config_.key_width, config_.value_width);
  }

  // The row is one of this chunk's.
  Stored<Type>* place(const DeltaArrays::Rows& rows, std::int64_t row, std::int64_t column) const {
    return static_cast<Stored<Type>*>(rows.data) + (tokens_.first + row) * rows.step + column;
  }

  // A head's part of a row is too short for the CPU to foresee the next.
  void fetch_later(const DeltaArrays::Rows& rows, std::int64_t row, std::int64_t column) const {
    constexpr std::int64_t rows_ahead = 4;
    __builtin_prefetch(place(rows, row + rows_ahead, column));
  }

  HALFTUNE_AVX2 void enter(std::int64_t index, bool is_read) {
    tokens_ = text_.piece(index, delta_chunk_tokens);
    key_room_.clear();
    const std::int64_t width = config_.key_width;
    keys_ = convolve((config_.key_heads + key_head_) * width, width, 1, key_room_);
    queries_ = is_read
                   ? convolve(key_head_ * width, width, 1 / std::sqrt(static_cast<float>(width)), key_room_)
                   : ConvolvedHead();
    shared_ = KeyChunk::of(keys_.rows, queries_.rows, key_room_);
  }

  HALFTUNE_AVX2 ValueChunk enter_value_head(std::int64_t copy, const SmallMatrix& memory) {
    value_head_ = key_head_ * copies_ + copy;
    value_room_.clear();
    values_ = convolve(2 * config_.key_heads * config_.key_width + value_head_ * config_.value_width,
                       config_.value_width, 0, value_room_);
    float* writes = value_room_.vector(tokens_.count);
    float* decays = value_room_.vector(tokens_.count);
    for (std::int64_t row = 0; row < tokens_.count; ++row) {
      writes[row] = 1 / (1 + std::exp(-gate_of(arrays_.inputs.writes, row)));
      const float logit = decay_logit(row);
      const float softplus = std::max(logit, 0.0F) + std::log1p(std::exp(-std::abs(logit)));
      decays[row] = std::exp(-arrays_.rates[value_head_] * softplus);
    }
    return {shared_, values_.rows, writes, decays, memory, value_room_};
  }

  HALFTUNE_AVX2 float gate_of(const DeltaArrays::Rows& rows, std::int64_t row) const {
    return load_lanes<Type>(place(rows, row, value_head_), 1)[0];
  }

  HALFTUNE_AVX2 float decay_logit(std::int64_t row) const {
    return gate_of(arrays_.inputs.decays, row) + arrays_.biases[value_head_];
  }

  HALFTUNE_AVX2 void store_gate_gradients(const ValueChunk::Gradients& gradients) const {
    for (std::int64_t row = 0; row < tokens_.count; ++row) {
      const float slope = -arrays_.rates[value_head_] / (1 + std::exp(-decay_logit(row)));
      store_lanes<Type>(place(arrays_.gradients.writes, row, value_head_),
                        _mm256_set1_ps(gradients.writes[row]), 1);
      store_lanes<Type>(place(arrays_.gradients.decays, row, value_head_),
                        _mm256_set1_ps(gradients.decays[row] * slope), 1);
    }
  }

  HALFTUNE_AVX2 ConvolvedHead convolve(std::int64_t channel, std::int64_t width, float length,
                                       MatrixRoom& room) const {
    const std::int64_t count = tokens_.count;
    const ConvolvedHead head{channel, room.empty(count, width), room.empty(is_backward() ? count : 0, width),
                             length, room.vector(count)};
    const std::int64_t channels = config_.channels();
    const std::int64_t step = arrays_.inputs.mixed.step;
    const float* latest = arrays_.taps + (config_.taps - 1) * channels + channel;
    for (std::int64_t row = 0; row < count; ++row) {
      const std::int64_t seen = arrays_.memory != nullptr
                                    ? config_.taps
                                    : std::min(config_.taps, tokens_.first + row - text_.first + 1);
      const Stored<Type>* inputs = place(arrays_.inputs.mixed, row, channel);
      for (std::int64_t at = 0; at < width; at += lanes) {
        fetch_later(arrays_.inputs.mixed, row, channel + at);
        __m256 sum = _mm256_setzero_ps();
        for (std::int64_t back = 0; back < seen; ++back)
          sum += load_lanes<Type>(inputs - back * step + at) * _mm256_loadu_ps(latest - back * channels + at);
        const __m256 open = sigmoid_lanes(sum);
        _mm256_storeu_ps(head.rows[row] + at, sum * open);
        if (head.slopes.rows > 0) _mm256_storeu_ps(head.slopes[row] + at, open + sum * open * (1.0F - open));
      }
    }
    for (std::int64_t row = 0; length > 0 && row < count; ++row) {
      head.factors[row] = length / std::sqrt(dot_lanes(head.rows[row], head.rows[row], width) + 1e-6F);
      scale_lanes(head.rows[row], head.rows[row], head.factors[row], width);
    }
    return head;
  }

  // `later` carries the gradients of the next chunk's first sums, and is left with this one's.
  HALFTUNE_AVX2 void convolve_backward(const ConvolvedHead& head, const SmallMatrix& gradient, float* later) {
    const std::int64_t count = tokens_.count;
    const std::int64_t width = gradient.columns;
    const std::int64_t taps = config_.taps;
    const SmallMatrix for_sums = value_room_.empty(count + taps - 1, width);
    for (std::int64_t row = 0; row < count; ++row) {
      if (head.length > 0) {
        const float along = dot_lanes(gradient[row], head.rows[row], width) / (head.length * head.length);
        add_scaled_lanes(gradient[row], head.rows[row], -along, width);
        scale_lanes(gradient[row], gradient[row], head.factors[row], width);
      }
      multiply_each(for_sums[row], gradient[row], head.slopes[row], width);
    }
    std::copy_n(later, (taps - 1) * width, for_sums[count]);
    std::copy_n(for_sums.data, (taps - 1) * width, later);
    const std::int64_t channels = config_.channels();
    const float* latest = arrays_.taps + (taps - 1) * channels + head.channel;
    for (std::int64_t row = 0; row < count; ++row) {
      Stored<Type>* results = place(arrays_.gradients.mixed, row, head.channel);
      for (std::int64_t at = 0; at < width; at += lanes) {
        fetch_later(arrays_.gradients.mixed, row, head.channel + at);
        __m256 sum = _mm256_setzero_ps();
        for (std::int64_t back = 0; back < taps; ++back)
          sum += _mm256_loadu_ps(for_sums[row + back] + at) * _mm256_loadu_ps(latest - back * channels + at);
        store_lanes<Type>(results + at, sum, lanes);
      }
    }
  }

  // Stores the result. The backward pass stores the gates' gradient, and turns the outputs into theirs.
  HALFTUNE_AVX2 void normalise_and_gate(const SmallMatrix& outputs) {
    const std::int64_t width = outputs.columns;
    const std::int64_t first = value_head_ * width;
    const float share = 1 / static_cast<float>(width);
    const bool backward = is_backward();
    float* for_unit = value_room_.vector(width);
    for (std::int64_t row = 0; row < outputs.rows; ++row) {
      float* own = outputs[row];
      const float factor = 1 / std::sqrt(dot_lanes(own, own, width) * share + arrays_.epsilon);
      const Stored<Type>* gates = place(arrays_.inputs.gates, row, first);
      Stored<Type>* results = place(arrays_.output, row, first);
      for (std::int64_t at = 0; at < width; at += lanes) {
        fetch_later(arrays_.inputs.gates, row, first + at);
        fetch_later(arrays_.output, row, first + at);
        const __m256 logit = load_lanes<Type>(gates + at);
        const __m256 open = sigmoid_lanes(logit);
        const __m256 gate = logit * open;
        const __m256 unit = _mm256_loadu_ps(own + at) * factor;
        const __m256 weight = _mm256_loadu_ps(arrays_.norm + at);
        if (!backward) {
          store_lanes<Type>(results + at, unit * weight * gate, lanes);
          continue;
        }
        fetch_later(arrays_.gradients.gates, row, first + at);
        const __m256 weighted = load_lanes<Type>(results + at) * weight;
        store_lanes<Type>(place(arrays_.gradients.gates, row, first + at),
                          weighted * unit * (open + gate * (1.0F - open)), lanes);
        _mm256_storeu_ps(for_unit + at, weighted * gate * factor);
      }
      if (!backward) continue;
      scale_lanes(own, own, -dot_lanes(for_unit, own, width) * share * factor * factor, width);
      add_scaled_lanes(own, for_unit, 1, width);
    }
  }

  const DeltaArrays& arrays_;
  const DeltaNetConfig& config_;
  std::int64_t key_head_, copies_;
  Stretch text_;
  std::int64_t chunks_, size_;
  MatrixRoom key_room_;
  MatrixRoom value_room_;

  // Where the work stands.
  Stretch tokens_;
  std::int64_t value_head_ = 0;
  ConvolvedHead queries_, keys_, values_;
  KeyChunk shared_;
};

template <Precision Type>
void run_delta_head_of(const DeltaArrays& arrays, std::int64_t key_head, Stretch text) {
  DeltaHead<Type> head(arrays, key_head, text);
  arrays.gradients.mixed.data == nullptr ? head.forward() : head.backward();
}

}  // namespace

void run_delta_head(const DeltaArrays& arrays, std::int64_t key_head, Stretch text) {
  const FlushedDenormals flushed;
  if (text.count > 0) HALFTUNE_FOR_TYPE(run_delta_head_of, arrays.type)(arrays, key_head, text);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::run_delta_head(const DeltaArrays&, std::int64_t, Stretch) {
  throw std::logic_error("no AVX2");
}

#endif
