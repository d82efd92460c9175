#include "tasks/images/conditioning.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "text/clip_tokenizer.h"

namespace halftune {

std::int64_t piece_count(const TokenIds& tokens) { return std::ssize(clip_pieces(tokens, 0)); }

UNetCondition encode_texts(const DiffusionModel& model, const TextEncoders& encoders,
                           const std::vector<TokenIds>& texts, const Pass& pass) {
  const std::int64_t batch = std::ssize(texts);
  UNetCondition condition;
  std::vector<at::Tensor> states;
  for (std::size_t index = 0; index < encoders.size(); ++index) {
    TokenIds ids;
    for (const TokenIds& text : texts) {
      for (const TokenIds& piece : clip_pieces(text, model.text_encoders[index].config.pad_id)) {
        ids.insert(ids.end(), piece.begin(), piece.end());
      }
    }
    const ClipOutput output = encoders[index](at::tensor(ids, at::kLong).view({-1, clip_positions}), pass);
    states.push_back(output.states.reshape({batch, -1, output.states.size(2)}));
    if (output.pooled.defined()) condition.pooled = output.pooled.unflatten(0, {batch, -1}).select(1, 0);
  }
  condition.context = at::cat(states, 2);
  return condition;
}

at::Tensor size_ids(Size original, const Crop& crop, Size target) {
  return at::tensor({original.height, original.width, crop.top, crop.left, target.height, target.width},
                    at::kLong)
      .to(at::kFloat)
      .unsqueeze(0);
}

UNetCondition batch_conditions(const std::vector<UNetCondition>& conditions, at::Device device) {
  UNetCondition batch;
  for (const auto field : {&UNetCondition::context, &UNetCondition::pooled, &UNetCondition::size_ids}) {
    std::vector<at::Tensor> parts;
    for (const UNetCondition& condition : conditions) {
      if ((condition.*field).defined()) parts.push_back(uploaded(condition.*field, device));
    }
    if (!parts.empty()) batch.*field = at::cat(parts);
  }
  return batch;
}

}  // namespace halftune
