#include "base/error.h"
#include "export/writing.h"
#include "formats/byte_reader.h"

namespace halftune {

void require_read_back(const fs::path& path, const std::function<bool()>& matches) {
  bool whole = false;
  try {
    whole = matches();
  } catch (const InputError&) {
    whole = false;
  }
  if (whole) return;
  // It must not pass for a result.
  std::error_code ignored;
  fs::remove(path, ignored);
  throw RunError(path.string(), ": does not read back as it was written. Check the disk, then export again.");
}

void verify_written(const fs::path& path, const TensorTable& tensors) {
  require_read_back(path,
                    [&] { return fingerprint(read_safetensors(path).tensors) == fingerprint(tensors); });
}

void verify_written(const fs::path& path, std::string_view bytes) {
  require_read_back(path, [&] { return as_text(MappedFile(path).bytes()) == bytes; });
}

}  // namespace halftune
