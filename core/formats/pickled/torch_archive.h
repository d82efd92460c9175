#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "formats/pickled/pickle.h"

namespace halftune {

struct ZipEntry {
  Bytes bytes;
  bool encoded = false;  // compressed or encrypted, so the bytes are not its content
};

// The files of an archive by name, in place. Throws InputError. `path` is only for messages.
std::map<std::string_view, ZipEntry> list_zip(Bytes archive, const fs::path& path);

// What torch.save writes: a pickle whose tensors refer, by key, to blocks of bytes that lie outside it.
struct TorchArchive {
  Pickle pickle;
  std::map<std::string_view, Bytes> storages;
};

struct StorageReference {
  std::string_view key;
  std::string dtype;                // as safetensors spells it; empty if it has no name there
  std::uint64_t element_bytes = 0;  // 0 if unknown
};

// Unset if the value is anything else.
std::optional<StorageReference> storage_reference(const Pickle& pickle, const PickleValue& value);

// Opens the zip format or the one from before PyTorch 1.6, in place. Throws InputError.
TorchArchive open_torch_archive(Bytes bytes, const fs::path& path);

}  // namespace halftune
