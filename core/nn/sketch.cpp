#include "nn/sketch.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "device/cuda_tuning.h"
#include "nn/ops/cross_entropy.h"
#include "nn/ops/winograd.h"
#include "nn/weights.h"

namespace halftune {
namespace {

constexpr std::int64_t wide_element = 4;

// A band of 256 tiles, each of 36 fp32 values.
constexpr std::int64_t winograd_bytes_per_channel = std::int64_t{256} * 36 * wide_element;

// How many floating-point operations take as long as making a byte of a result.
constexpr double work_per_host_byte = 20;
constexpr double work_per_device_byte = 200;

Sketched resized(Sketched tensor, MapSize size, std::int64_t channels) {
  tensor.size = size;
  tensor.channels = channels;
  return tensor;
}

Sketched with_element(Sketched tensor, std::int64_t element) {
  tensor.element = element;
  return tensor;
}

double product_work(std::int64_t rows, std::int64_t values) {
  return 2 * static_cast<double>(rows) * static_cast<double>(values);
}

}  // namespace

Sketch::Sketch(PrecisionPlan precision, at::Device device, const NamedTensors& trainables, Mode mode)
    : precision_(std::move(precision)), device_(device), trainables_(trainables), mode_(mode) {}

Sketched Sketch::record(Sketched output, Operation operation) {
  std::vector<Operation>& operations = outline_->operations;
  const auto needs_gradient = [&](std::size_t input) { return operations[input].needs_gradient; };
  operation.output = output.bytes();
  operation.needs_gradient =
      mode_ == Mode::training &&
      (operation.trainables > 0 || std::ranges::any_of(operation.inputs, needs_gradient));
  operation.work += static_cast<double>(operation.output + operation.forward_scratch) *
                    (device_.is_cpu() ? work_per_host_byte : work_per_device_byte);
  output.index = operations.size();
  operations.push_back(std::move(operation));
  output.life = {outline_.get(), [outline = outline_, index = output.index](void*) {
                   outline->operations.back().released.push_back(index);
                 }};
  return output;
}

std::int64_t Sketch::widened(const Sketched& tensor) const {
  return device_.is_cpu() && tensor.element < wide_element ? tensor.count() * wide_element : 0;
}

Sketch::Weight Sketch::weight_of(const std::string& path, const Shape& shape) {
  Weight weight{c10::multiply_integers(shape), element_of(path)};
  const std::string inside = path + ".";
  for (auto entry = trainables_.lower_bound(inside);
       entry != trainables_.end() && entry->first.starts_with(inside); ++entry) {
    weight.trainables += entry->second.numel() * wide_element;
    weight.tuned = weight.tuned || entry->first.ends_with(".weight");
    if (entry->first.ends_with(".down")) weight.rank = entry->second.size(0);
  }
  if (weight.tuned && !device_.is_cpu() && weight.element < wide_element)
    weight.operand = weight.count * weight.element;
  if (weight.tuned) return weight;
  const std::size_t dot = path.rfind('.');
  const Weights layer(path, fetch_shapes(), precision_, at::kMeta);
  const Store store = (in_block_ ? Weights(path.substr(0, dot), fetch_shapes(), precision_, at::kMeta)
                                       .block(path.substr(dot + 1))
                                       .weights
                                 : layer)
                          .get_weight("weight", shape);
  weight.operand = store->unpacking_bytes(device_);
  if (loaded_.insert(path).second) {
    const std::int64_t bytes = store->stored_bytes();
    // A bias is small, but takes at least one of the allocator's blocks.
    outline_->weights += bytes + std::max<std::int64_t>(shape[0] * weight.element, 512);
    if (store->offloadable) offloadable_ += bytes;
  }
  return weight;
}

Sketched Sketch::given(MapSize size, std::int64_t channels, std::int64_t element) {
  return record({size, channels, element}, {});
}

Sketched Sketch::block(const std::string& path, const std::function<Sketched()>& run) {
  const std::size_t first = outline_->operations.size();
  offloadable_ = 0;
  in_block_ = true;
  Sketched output = run();
  in_block_ = false;
  outline_->blocks.push_back({path, first, outline_->operations.size(), offloadable_});
  return output;
}

Sketched Sketch::embedding(const std::string& path, MapSize tokens, std::int64_t entries,
                           std::int64_t width) {
  const Weight table = weight_of(path, {entries, width});
  return record({tokens, width, table.element},
                {.backward_scratch = table.operand, .trainables = table.trainables});
}

Sketched Sketch::linear(const std::string& path, const Sketched& input, std::int64_t outputs) {
  const Weight weight = weight_of(path, {outputs, input.channels});
  const Sketched own = converted(input, weight.element);
  const Sketched output = resized(own, own.size, outputs);
  const std::int64_t rows = own.size.rows();
  Operation operation{
      .inputs = {own.index},
      .saved_privately = rows * weight.rank * (device_.is_cpu() ? wide_element : own.element),
      .forward_scratch = weight.operand + widened(own) + (weight.tuned ? widened(output) : 0),
      .backward_scratch = weight.operand + widened(output) + (weight.tuned ? widened(own) : 0),
      .trainables = weight.trainables,
      .work = product_work(rows, weight.count)};
  if (weight.trainables > 0) operation.saved = {own.index};
  return record(output, std::move(operation));
}

Sketched Sketch::convolution(const std::string& path, const Sketched& input, std::int64_t outputs,
                             std::int64_t stride) {
  const Weight weight = weight_of(path, {outputs, input.channels, 3, 3});
  const Sketched own = converted(input, weight.element);
  const auto [batch, height, width] = own.size;
  const Sketched output = resized(own, {batch, (height - 1) / stride + 1, (width - 1) / stride + 1}, outputs);
  const std::int64_t rows = output.size.rows();
  Operation operation{.inputs = {own.index},
                      .saved_privately = rows * weight.rank * own.element,
                      .forward_scratch = weight.operand,
                      .backward_scratch = weight.operand,
                      .trainables = weight.trainables,
                      .work = product_work(rows, weight.count)};
  if (weight.trainables > 0) operation.saved = {own.index};
  if (weight.rank > 0) {
    // The update is a convolution of its own, which is added.
    operation.forward_scratch += 2 * output.bytes();
    operation.backward_scratch += own.bytes();
  }
  if (device_.is_cpu()) {
    // The library copies each operand into a layout of its own.
    const std::int64_t direct = (own.count() + output.count() + weight.count) * wide_element + widened(own) +
                                widened(output) +
                                (own.element < wide_element ? weight.count * wide_element : 0);
    const std::int64_t banded =
        std::min(winograd_bytes_per_channel, rows * 9) * std::max(own.channels, outputs) +
        (own.channels_first ? own.bytes() + output.bytes() : 0);
    const at::Tensor stand_in = at::empty({});
    const bool by_winograd =
        stride == 1 && winograd_pays(stand_in.expand({batch, own.channels, height, width}),
                                     stand_in.expand({outputs, own.channels, 3, 3}));
    operation.forward_scratch += by_winograd ? banded : direct;
    operation.backward_scratch += by_winograd && weight.trainables == 0 ? banded : direct;
  } else if (device_.is_cuda()) {
    // cuDNN's workspace holds the operands with their channels last.
    const bool widens = own.element < wide_element && widens_convolutions(device_);
    const std::int64_t workspace =
        (own.count() + output.count() + weight.count) * (widens ? 2 * wide_element : own.element);
    operation.forward_scratch += workspace;
    operation.backward_scratch += workspace;
  }
  return record(output, std::move(operation));
}

Sketched Sketch::norm(const std::string& path, const Sketched& input) {
  const Weight weight = weight_of(path, {input.channels});
  const Sketched own = converted(input, weight.element);
  const Sketched operand = converted(own, weight.tuned ? wide_element : own.element);
  return converted(
      record(operand, {.inputs = {operand.index}, .saved = {operand.index}, .trainables = weight.trainables}),
      own.element);
}

Sketched Sketch::rms_norm(const std::string& path, const Sketched& input) {
  const std::int64_t wide = input.count() * wide_element;
  const Sketched unit = record(with_element(input, weight_of(path, {input.channels}).element),
                               {.inputs = {input.index},
                                .saved = {outline_->operations.size()},
                                .forward_scratch = (input.element < wide_element ? 2 : 1) * wide,
                                .backward_scratch = 3 * wide});
  return record(unit, {.inputs = {unit.index}});
}

Sketched Sketch::cross_entropies(const std::string& head, const Sketched& states, std::int64_t vocabulary) {
  const Weight weight = weight_of(head, {vocabulary, states.channels});
  const Sketched own = converted(states, weight.element);
  const std::int64_t rows = own.size.rows();
  const std::int64_t logits = rows * vocabulary_panel_rows(rows, own.channels, vocabulary, device_);
  const std::int64_t narrowed = device_.is_cpu() || own.element == wide_element ? 0 : own.element;
  const std::int64_t wide = own.count() * wide_element;
  return record({own.size, 1}, {.inputs = {own.index},
                                .saved_privately = wide,
                                .forward_scratch = widened(own) + wide + logits * (wide_element + narrowed),
                                .backward_scratch = wide});
}

Sketched Sketch::converted(const Sketched& input, std::int64_t element) {
  return input.element == element ? input : record(with_element(input, element), {.inputs = {input.index}});
}

Sketched Sketch::copied(const Sketched& input, MapSize size) {
  return record(resized(input, size, input.channels), {.inputs = {input.index}});
}

Sketched Sketch::sum(const Sketched& one, const Sketched& other) {
  return record(with_element(one, std::max(one.element, other.element)),
                {.inputs = {one.index, other.index}});
}

Sketched Sketch::joined(const Sketched& one, const Sketched& other) {
  return record({one.size, one.channels + other.channels, std::max(one.element, other.element)},
                {.inputs = {one.index, other.index}});
}

Sketched Sketch::rotated(const Sketched& heads) {
  const std::int64_t scratch = (heads.element < wide_element ? 3 : 1) * heads.count() * wide_element;
  return record(heads, {.inputs = {heads.index}, .forward_scratch = scratch, .backward_scratch = scratch});
}

Sketched Sketch::activation(const Sketched& input) {
  return record(input, {.inputs = {input.index}, .saved = {input.index}});
}

Sketched Sketch::product(const Sketched& one, const Sketched& other) {
  return record(one, {.inputs = {one.index, other.index}, .saved = {one.index, other.index}});
}

Sketched Sketch::gated_gelu(const Sketched& value_and_gate) {
  const Sketched output = resized(value_and_gate, value_and_gate.size, value_and_gate.channels / 2);
  // A CPU's own kernel needs neither the gelu nor the halves' gradients apart.
  const std::int64_t half = device_.is_cpu() ? 0 : output.bytes();
  return record(output, {.inputs = {value_and_gate.index},
                         .saved = {value_and_gate.index},
                         .saved_privately = half,
                         .backward_scratch = -half});
}

Sketched Sketch::gated_silu(const Sketched& gate, const Sketched& value) { return product(gate, value); }

Sketched Sketch::attention(const Sketched& query, const Sketched& key, const Sketched& value) {
  Operation operation{.inputs = {query.index, key.index, value.index},
                      .saved = {query.index, key.index, value.index},
                      .saved_privately = widened(query),
                      .backward_scratch = device_.is_cpu() ? 0 : query.count() * wide_element,
                      .work = 2 * product_work(key.size.height * key.size.width, query.count())};
  if (operation.saved_privately == 0) operation.saved.push_back(outline_->operations.size());
  return record(query, std::move(operation));
}

Sketched Sketch::causal_attention(const Sketched& query, const Sketched& key, const Sketched& value,
                                  std::int64_t texts, std::int64_t window) {
  if (device_.is_cpu()) {
    const std::int64_t wide = (2 * query.count() + key.count() + value.count()) * wide_element;
    return record(query, {.inputs = {query.index, key.index, value.index},
                          .saved = {query.index, key.index, value.index},
                          .forward_scratch = wide,
                          .backward_scratch = 2 * wide,
                          .work = product_work(key.size.rows() / texts, query.count())});
  }
  // The flash kernel lets heads share their keys, and takes all the texts at once.
  if (query.element < wide_element) return attention(query, key, value);
  const auto for_each_head = [&](const Sketched& shared) {
    if (shared.channels == query.channels) return shared;
    return record(resized(shared, shared.size, query.channels), {.inputs = {shared.index}});
  };
  const Sketched keys = for_each_head(key);
  const Sketched output = attention(query, keys, for_each_head(value));
  // A window takes a mask, which the kernel keeps.
  if (const std::int64_t length = query.size.rows() / texts; window > 0 && length > window)
    outline_->operations.back().saved_privately += texts * length * length * query.element;
  return texts == 1 ? output : copied(output, output.size);
}

}  // namespace halftune
