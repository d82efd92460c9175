#pragma once

#include <map>
#include <string_view>

#include "base/files.h"

namespace halftune {

struct ZipEntry {
  Bytes bytes;
  bool encoded = false;  // compressed or encrypted, so the bytes are not its content
};

// The files of an archive by name, in place. Throws InputError. `path` is only for messages.
std::map<std::string_view, ZipEntry> list_zip(Bytes archive, const fs::path& path);

}  // namespace halftune
