#pragma once

#include <ATen/ATen.h>

#include <deque>
#include <functional>
#include <map>
#include <string>

namespace halftune {

// The largest magnitudes that a layer met. NaN counts as infinite.
struct LayerRange {
  std::string path;
  std::string unit;  // its declared block, or the layer itself if it is in none
  double input = 0;
  double output = 0;
  double gradient = 0;  // of either
};

// A pass that carries one runs every layer in fp32, whatever its plan, and so shows how large the values
// really are. It must outlive the backward pass.
class RangeWatch {
 public:
  at::Tensor run(const std::string& path, const at::Tensor& input,
                 const std::function<at::Tensor(const at::Tensor&)>& layer);

  void enter_block(const std::string& path) { block_ = path; }

  // In the order in which they first ran.
  const std::deque<LayerRange>& layers() const { return layers_; }

 private:
  std::string block_;  // the latest
  std::deque<LayerRange> layers_;
  std::map<std::string, LayerRange*> by_path_;
};

}  // namespace halftune
