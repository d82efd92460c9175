#pragma once

#include "formats/language_config.h"
#include "nn/block.h"
#include "nn/layers.h"

namespace halftune {

// What a decoder's blocks get for each token. Its largest tables stay in their file, and only the rows that a
// pass needs come to the device.
class TokenEmbeddings {
 public:
  struct Embedded {
    at::Tensor sum;     // [tokens, width] in fp32
    Tensors per_layer;  // one for each block, or none
  };

  TokenEmbeddings(const Weights& body, const LanguageConfig& config);

  // Of those tables, side by side. Undefined if there are none.
  at::Tensor host_rows(const at::Tensor& ids) const;

  // If the host rows are not given, they are read and uploaded.
  Embedded operator()(const at::Tensor& ids, at::Tensor rows, const Pass& pass) const;

  const std::string& path() const { return path_; }
  // [vocabulary, width]. Undefined if it stays in its file.
  at::Tensor table() const { return table_.in({}); }

 private:
  struct HostTable {
    Weights weights;
    Shape shape;
  };

  void leave_on_host(const Weights& weights, const Shape& shape);
  Tensors per_layer_inputs(const at::Tensor& sum, const at::Tensor& rows, const Pass& pass) const;

  std::string path_;
  at::Device device_;
  std::int64_t width_;
  std::int64_t per_layer_width_;
  double scale_;
  Parameter table_;
  bool table_is_on_host_ = false;
  std::vector<HostTable> host_tables_;
  std::optional<Linear> projection_;
  std::optional<RmsNorm> projection_norm_;
};

}  // namespace halftune
