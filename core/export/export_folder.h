#pragma once

#include <functional>
#include <map>

#include "base/files.h"

namespace halftune {

// The files of an export that is a folder, by their paths inside it.
struct FolderPlan {
  std::map<std::string, std::string> texts;
  // An empty one stands for a file that only an earlier export may have.
  std::map<std::string, std::function<void(const fs::path&)>> writers;
  // An earlier export is then replaced file by file, and not as a whole.
  bool spares_hidden_files = false;
};

// Throws InputError if the path holds anything but an earlier export of those names.
void require_replaceable(const fs::path& path, const FolderPlan& plan);

// A new folder appears whole. An earlier export must be replaceable.
void write_export_folder(const fs::path& path, const FolderPlan& plan);

}  // namespace halftune
