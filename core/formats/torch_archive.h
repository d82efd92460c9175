#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "formats/pickle.h"

namespace halftune {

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
