#include "parts/token_embeddings.h"

#include <ATen/ATen.h>

#include <cmath>
#include <numbers>

#include "device/transfer.h"
#include "nn/ops/split.h"

namespace halftune {
namespace {

// transformers rounds an embedding's scale to the type of its weights, and so did the models' training.
double rounded_scale(double scale, const Weights& weights) {
  const at::ScalarType dtype = weights.options().dtype().toScalarType();
  const auto wide = static_cast<float>(scale);
  if (dtype == at::kBFloat16) return c10::BFloat16(wide);
  return dtype == at::kHalf ? static_cast<float>(c10::Half(wide)) : wide;
}

}  // namespace

TokenEmbeddings::TokenEmbeddings(const Weights& body, const LanguageConfig& config)
    : path_((body / "embed_tokens").path()),
      device_(body.options().device()),
      width_(config.width),
      per_layer_width_(config.per_layer_width),
      scale_(rounded_scale(config.embedding_scale, body / "embed_tokens")) {
  const Shape shape = {config.vocabulary, config.width};
  if ((config.host_embeddings && !config.tied_embeddings) || body.compresses(shape)) {
    leave_on_host(body / "embed_tokens", shape);
    table_is_on_host_ = true;
  } else {
    table_ = Parameter::plain(body / "embed_tokens", "weight", shape);
  }
  if (per_layer_width_ == 0) return;
  const std::int64_t of_all_blocks = std::ssize(config.blocks) * per_layer_width_;
  leave_on_host(body / "embed_tokens_per_layer", {config.vocabulary, of_all_blocks});
  projection_.emplace(body / "per_layer_model_projection", width_, of_all_blocks, Bias::without);
  // The same as dividing its input by sqrt(width).
  projection_norm_.emplace(body / "per_layer_projection_norm", per_layer_width_,
                           config.norm_epsilon * static_cast<double>(width_));
}

void TokenEmbeddings::leave_on_host(const Weights& weights, const Shape& shape) {
  // A model's inventory is taken on the meta device.
  if (device_.is_meta() && !is_tracing()) weights.get("weight", shape);
  host_tables_.push_back({weights, shape});
}

at::Tensor TokenEmbeddings::host_rows(const at::Tensor& ids) const {
  if (host_tables_.empty()) return {};
  std::vector<std::int64_t> list(ids.numel());
  if (!ids.is_meta()) at::from_blob(list.data(), ids.sizes(), at::kLong).copy_(ids);
  Tensors parts;
  for (const auto& [weights, shape] : host_tables_) {
    // fp16 might not hold them, and no rescue looks here.
    const bool narrow = weights.options().dtype() == at::kBFloat16;
    parts.push_back(weights.get_rows("weight", shape, list)
                        .to(narrow ? at::kBFloat16 : at::kFloat, false, /*copy=*/is_tracing()));
  }
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

Tensors TokenEmbeddings::per_layer_inputs(const at::Tensor& sum, const at::Tensor& rows,
                                          const Pass& pass) const {
  const at::Tensor projected = (*projection_)(sum, pass).unflatten(1, {-1, per_layer_width_});
  const double scale =
      rounded_scale(std::sqrt(static_cast<double>(per_layer_width_)), host_tables_.back().weights);
  const at::Tensor all =
      at::add((*projection_norm_)(projected, pass).flatten(1), rows, scale).div_(std::numbers::sqrt2);
  return split_views(all, std::vector(projected.size(1), per_layer_width_));
}

TokenEmbeddings::Embedded TokenEmbeddings::operator()(const at::Tensor& ids, at::Tensor rows,
                                                      const Pass& pass) const {
  if (!host_tables_.empty()) rows = uploaded(rows.defined() ? rows : host_rows(ids), device_);
  const at::Tensor on_device = uploaded(ids, device_);
  const at::Tensor table = table_is_on_host_ ? pass.tuned(path_ + ".weight") : table_.in(pass);
  at::Tensor sum =
      (table.defined() ? table.index_select(0, on_device) : rows.narrow(1, 0, width_)).to(at::kFloat);
  if (const LowRankUpdate update = pass.low_rank(path_); update.down.defined())
    sum = at::addmm(sum, update.up.index_select(0, on_device), update.down, 1, update.scale);
  if (scale_ != 1) sum = sum * scale_;
  if (!projection_) return {sum};
  return {sum, per_layer_inputs(sum, rows.slice(1, table_is_on_host_ ? width_ : 0), pass)};
}

}  // namespace halftune
