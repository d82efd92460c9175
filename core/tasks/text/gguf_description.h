#pragma once

#include "formats/gguf.h"
#include "tasks/text/text_model.h"

// What llama.cpp expects in the GGUF file of a whole model.
namespace halftune {

struct GgufTensor {
  std::string name;
  Shape shape;         // in torch's order
  std::string source;  // the model's tensor that it is made from, which has as many rows; empty if computed
  bool exact = false;  // llama.cpp needs it in fp32. The others are matrices, and may be quantised.
  std::int64_t rows_together = 1;  // a slice of it starts and ends at a multiple of this
  // From a slice of the merged source's rows to the same rows of this, both in fp32. It may change its
  // argument, which for a computed tensor is undefined.
  std::function<at::Tensor(const at::Tensor&)> from_rows;
};

struct GgufDescription {
  GgufMetadata metadata;  // but for general.file_type and general.quantization_version
  std::vector<GgufTensor> tensors;
  std::vector<std::string> stop_texts;  // the tokens at which a reply ends
  std::vector<std::string> warnings;
};

// `name` is for general.name. A tied model has output.weight only if `parts_head`, and its source is then
// lm_head.weight. Reads no weights. Throws InputError for what llama.cpp cannot honour.
GgufDescription describe_gguf(const TextModel& model, const std::string& name, bool parts_head);

}  // namespace halftune
