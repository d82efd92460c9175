#pragma once

#include "formats/language_model.h"
#include "nn/block.h"
#include "tasks/caption/captioner.h"

// Captioners that are a vision tower before a language model.
namespace halftune {

// What stands for an image among a decoder's tokens. Each tensor is [rows * columns, the decoder's width].
struct ImageTokens {
  std::int64_t rows = 0, columns = 0;
  at::Tensor embeddings;
  Tensors deepstack;  // each is added to the output of one of the first blocks
};

class ImageReader {
 public:
  virtual ~ImageReader() = default;

  virtual Size fitted(Size image) const = 0;
  virtual ImageTokens read(const at::Tensor& pixels) const = 0;
};

// A chat of one turn: the opening, the image's tokens, the joint, the instruction and the closing.
struct ImageChat {
  std::string opening;  // "{bos}" stands for the tokenizer's beginning
  std::string image_token;
  std::string joint;
  std::string closing;
  std::string end_of_turn;
  // Multimodal RoPE: how many pairs turn with an image token's row, and with its column. Without any, its
  // tokens are counted as a text's are.
  std::int64_t row_pairs = 0, column_pairs = 0;
};

// `body` has the decoder's weights, apart from its head.
std::unique_ptr<Captioner> make_describer(const StoredLanguageModel& stored, const Weights& body,
                                          const Weights& head, std::unique_ptr<ImageReader> reader,
                                          const ImageChat& chat, const CaptionerOptions& options);

// From [1, rows * columns, width], each square of so many patches a side as one row.
at::Tensor joined_patches(const at::Tensor& patches, std::int64_t columns, std::int64_t side);

}  // namespace halftune
