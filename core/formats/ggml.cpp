#include "formats/ggml.h"

#include <dlfcn.h>

#include <exception>

#include "base/process.h"
#include "formats/gguf.h"

namespace halftune {
namespace {

// By its path, since another release of it may be on the user's library path.
void* load_ggml() {
  const fs::path file = plugin_path("libggml-base.so");
  // It would install a handler of its own, which starts a debugger.
  const std::terminate_handler handler = std::get_terminate();
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::set_terminate(handler);
  if (library != nullptr) return library;
  throw RunError("Quantised GGUF files need ggml, which cannot be loaded (", ::dlerror(), "). ",
                 reinstall_remedy);
}

void* ggml_library() {
  static void* const library = load_ggml();
  return library;
}

template <typename Function>
Function* ggml_function(const std::string& name) {
  void* function = ::dlsym(ggml_library(), name.c_str());
  if (function == nullptr) throw RunError("ggml's library lacks ", name, ". ", reinstall_remedy);
  return reinterpret_cast<Function*>(function);
}

}  // namespace

void require_ggml() { ggml_library(); }

void ggml_quantise(std::string_view dtype, std::span<const float> values, std::byte* blocks) {
  using Quantise = std::size_t(std::uint32_t type, const float* values, void* blocks, std::int64_t start,
                               std::int64_t rows, std::int64_t width, const float* importance);
  // With no importance matrix, a block depends on its own values alone, so rows do not matter.
  ggml_function<Quantise>("ggml_quantize_chunk")(gguf_type_id(dtype), values.data(), blocks, 0, 1,
                                                 std::ssize(values), nullptr);
}

void ggml_dequantise(std::string_view dtype, const std::byte* blocks, std::span<float> values) {
  using Dequantise = void(const void* blocks, float* values, std::int64_t count);
  ggml_function<Dequantise>(std::string("dequantize_row_q").append(dtype.substr(1)))(blocks, values.data(),
                                                                                     std::ssize(values));
}

}  // namespace halftune
