#include <dlfcn.h>

#include "base/error.h"
#include "base/process.h"
#include "data/arrow_reader.h"

namespace halftune {
namespace {

const ArrowReader* load_arrow_reader(const fs::path& needed_for) {
  const fs::path file = plugin_path("arrow-reader.so");
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* reader = library == nullptr ? nullptr : ::dlsym(library, "halftune_arrow_reader");
  if (reader != nullptr) return static_cast<const ArrowReader*>(reader);
  const std::string cause = concat(::dlerror());
  throw InputError(needed_for.string(), ": is read with Apache Arrow, which cannot be loaded (", cause, "). ",
                   fs::exists(file)
                       ? "Run halftune-fetch-libtorch, which fetches it, and start Halftune again."
                       : reinstall_remedy);
}

}  // namespace

const ArrowReader& arrow_reader(const fs::path& needed_for) {
  static const ArrowReader* const reader = load_arrow_reader(needed_for);
  return *reader;
}

}  // namespace halftune
