#pragma once

#include "adapters/kind.h"

namespace halftune {

// All that trains, apart from the model that it changes: modules by path, and tuned tensors that stand in for
// the model's own. They are made here and only here: fp32 and trainable. Values are copied in.
class Adapter final : public Updates {
 public:
  explicit Adapter(at::Device device) : device_(device) {}

  // A module that changes nothing yet.
  void add(const std::string& path, const AdapterKind& kind, const NewModule& layer);

  // Throws InputError if the values do not fit the layer.
  void import(const std::string& path, at::IntArrayRef weight_shape, const AdapterModule& values);

  // These tuned tensors are then set only where they are held. Call it before any is tuned.
  void shard(NamedTensors stand_ins) {
    sharded_ = !stand_ins.empty();
    tuned_ = std::move(stand_ins);
  }
  bool is_sharded() const override { return sharded_; }

  // The name is a tensor's full path. Throws InputError unless the values are finite.
  void tune(const std::string& name, const at::Tensor& values);

  // The same adapter over other tensors of the names in tensors(), such as their average. It copies nothing.
  Adapter with_values(const NamedTensors& values) const;

  at::Device device() const { return device_; }
  const NamedTensors& tuned() const override { return tuned_; }
  const AdapterModule* find(const std::string& path) const override;
  const AdapterModules& modules() const { return modules_; }
  bool adapts(std::string_view component) const;
  // Those that it replaces whole. A few added vectors do not make a text encoder one.
  std::set<std::string> tuned_components() const;

  // PATH.NAME for those of the modules, and the tuned ones
  NamedTensors tensors() const;

 private:
  at::Device device_;
  AdapterModules modules_;
  NamedTensors tuned_;
  bool sharded_ = false;
};

// A LoRA that does not train, in the precision that it came in.
class FrozenAdapter final : public Updates {
 public:
  // Copies values that fit the layer to the host. Throws InputError unless they are finite.
  void import(const std::string& path, const Shape& weight_shape, AdapterModule module);

  // In a trace, its tensors count as weights.
  FrozenAdapter on(at::Device device) const;

  const AdapterModule* find(const std::string& path) const override;
  const NamedTensors& tuned() const override;

  // Of one on the host. Empty if it has no modules.
  std::string fingerprint() const;

 private:
  AdapterModules modules_;
};

}  // namespace halftune
