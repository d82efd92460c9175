#include "text/sentencepiece_reader.h"

#include <sentencepiece_processor.h>

#include <exception>

// Exported, but not in the library's installed header.
namespace sentencepiece::logging {
[[gnu::weak]] void SetMinLogLevel(int level);  // NOLINT(readability-identifier-naming)
}

namespace halftune {
namespace {

// Loaded apart, the library would log to a std::cerr that nobody has constructed.
[[gnu::constructor]] void silence_sentencepiece() {
  constexpr int above_fatal = 4;
  if (auto* set_level = &sentencepiece::logging::SetMinLogLevel) set_level(above_fatal);
}

}  // namespace

extern "C" void halftune_read_sentence_pieces(std::string_view model, SentencePieceReading& reading) {
  try {
    sentencepiece::SentencePieceProcessor processor;
    if (const auto status = processor.LoadFromSerializedProto(model); !status.ok()) {
      reading.problem = status.ToString();
      return;
    }
    for (int id = 0; id < processor.GetPieceSize(); ++id) {
      reading.pieces.push_back({processor.IdToPiece(id), processor.GetScore(id), processor.IsUnknown(id),
                                processor.IsControl(id)});
    }
  } catch (const std::exception& error) {
    reading.problem = error.what();
  }
}

}  // namespace halftune
