#include <dlfcn.h>

#include "base/error.h"
#include "base/process.h"
#include "text/sentencepiece_reader.h"

namespace halftune {
namespace {

// sentencepiece and LibTorch both export FLAGS_minloglevel, at different sizes. RTLD_DEEPBIND makes
// sentencepiece find its own. Sanitizers refuse that flag, and no test under them loads both.
#ifdef HALFTUNE_SANITIZE
constexpr int sentencepiece_binding = RTLD_NOW | RTLD_LOCAL;
#else
constexpr int sentencepiece_binding = RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND;
#endif

auto load_sentencepiece_reader() {
  const std::filesystem::path file = plugin_path("sentencepiece-reader.so");
  void* library = ::dlopen(file.c_str(), sentencepiece_binding);
  void* function = library == nullptr ? nullptr : ::dlsym(library, "halftune_read_sentence_pieces");
  if (function == nullptr) {
    throw RunError(file.string(), ": cannot be loaded: ", ::dlerror(), ". ", reinstall_remedy);
  }
  return reinterpret_cast<decltype(&halftune_read_sentence_pieces)>(function);
}

}  // namespace

SentencePieceReading read_with_sentencepiece(std::string_view model) {
  static const auto read = load_sentencepiece_reader();
  SentencePieceReading reading;
  read(model, reading);
  return reading;
}

}  // namespace halftune
