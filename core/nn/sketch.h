#pragma once

#include <functional>
#include <set>

#include "nn/pass_outline.h"
#include "nn/precision.h"
#include "nn/tensor_io.h"

namespace halftune {

// Of a batch of maps. Texts are one token wide.
struct MapSize {
  std::int64_t batch = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;

  std::int64_t rows() const { return batch * height * width; }
};

// Stands in for a tensor, and like one takes memory until its last copy goes.
struct Sketched {
  MapSize size;
  std::int64_t channels = 0;
  std::int64_t element = 4;  // bytes
  bool channels_first = false;
  std::size_t index = 0;  // in the outline
  std::shared_ptr<void> life;

  bool defined() const { return life != nullptr; }
  std::int64_t count() const { return size.rows() * channels; }
  std::int64_t bytes() const { return count() * element; }
};

// Draws the outline of a pass. Each method says what the layer or operation of that name allocates, and what
// it saves for the backward pass, so a change to either belongs here too.
class Sketch {
 public:
  enum class Mode { training, inference };

  // Only the trainables' names and shapes count. They must outlive the sketch.
  Sketch(PrecisionPlan precision, at::Device device, const NamedTensors& trainables, Mode mode);

  const PassOutline& outline() const { return *outline_; }

  // The bytes of each value that the module takes and gives.
  std::int64_t element_of(std::string_view path) const { return element_bytes(precision_.storage_of(path)); }

  // A tensor that comes from no other.
  Sketched given(MapSize size, std::int64_t channels, std::int64_t element = 4);

  // What `run` draws is a block of that path.
  Sketched block(const std::string& path, const std::function<Sketched()>& run);

  // Layers, by their path.
  Sketched embedding(const std::string& path, MapSize tokens, std::int64_t entries, std::int64_t width);
  Sketched linear(const std::string& path, const Sketched& input, std::int64_t outputs);
  // Of 3x3 filters.
  Sketched convolution(const std::string& path, const Sketched& input, std::int64_t outputs,
                       std::int64_t stride = 1);
  Sketched norm(const std::string& path, const Sketched& input);
  Sketched rms_norm(const std::string& path, const Sketched& input);
  Sketched cross_entropies(const std::string& head, const Sketched& states, std::int64_t vocabulary);

  // Operations that save nothing. A copy has other sizes, as when a map is padded or upsampled.
  Sketched converted(const Sketched& input, std::int64_t element);
  Sketched copied(const Sketched& input, MapSize size);
  Sketched sum(const Sketched& one, const Sketched& other);
  Sketched joined(const Sketched& one, const Sketched& other);
  Sketched rotated(const Sketched& heads);

  // Those that save their operands.
  Sketched activation(const Sketched& input);
  Sketched product(const Sketched& one, const Sketched& other);
  Sketched gated_gelu(const Sketched& value_and_gate);
  Sketched gated_silu(const Sketched& gate, const Sketched& value);
  Sketched attention(const Sketched& query, const Sketched& key, const Sketched& value);
  // Over that many texts, which lie one after another. A window of 0 reaches all earlier tokens.
  Sketched causal_attention(const Sketched& query, const Sketched& key, const Sketched& value,
                            std::int64_t texts, std::int64_t window);

 private:
  using Operation = PassOutline::Operation;

  // A layer's weight as the pass finds it.
  struct Weight {
    std::int64_t count = 0;
    std::int64_t element = 4;  // of the layer's inputs and outputs
    bool tuned = false;
    std::int64_t rank = 0;        // of its LoRA matrices, if any
    std::int64_t trainables = 0;  // bytes
    std::int64_t operand = 0;     // bytes of the copy that a product makes of it, if any
  };

  Weight weight_of(const std::string& path, const Shape& shape);
  // Appends an operation that makes a tensor of those sizes.
  Sketched record(Sketched output, Operation operation);
  // Bytes of the fp32 copy that a CPU computes with.
  std::int64_t widened(const Sketched& tensor) const;

  PrecisionPlan precision_;
  at::Device device_;
  const NamedTensors& trainables_;
  Mode mode_;
  std::shared_ptr<PassOutline> outline_ = std::make_shared<PassOutline>();
  std::set<std::string> loaded_;
  bool in_block_ = false;
  std::int64_t offloadable_ = 0;  // bytes, of the latest block
};

}  // namespace halftune
