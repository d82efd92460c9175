#pragma once

#include "families/decoder/files/gguf_architecture.h"
#include "tasks/text/text_model.h"

namespace halftune {

// What a recipe's metadata must say of the model, so that a checkpoint can be exported as GGUF without it.
Metadata gguf_recipe(const TextModel& model);

// What llama.cpp calls a model's tensors, and how it orders their rows and columns. It serves whole models
// and adapters, and knows a tensor by the model's name for it.
class GgufNaming {
 public:
  explicit GgufNaming(const Metadata& recipe);

  std::string name_of(const std::string& tensor) const;

  bool moves_rows(const std::string& tensor) const;
  // `values` has all the tensor's rows, or all its columns.
  at::Tensor with_rows_moved(const std::string& tensor, const at::Tensor& values) const;
  at::Tensor with_columns_moved(const std::string& tensor, const at::Tensor& values) const;

  const GgufArchitecture& architecture() const { return *architecture_; }

 private:
  at::Tensor value_heads_in_turns(const at::Tensor& rows, std::int64_t head_width) const;

  const GgufArchitecture* architecture_;
  std::int64_t head_width_;
  DeltaNetConfig delta_net_;
};

}  // namespace halftune
