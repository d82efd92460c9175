#include "project/project.h"

#include "base/error.h"
#include "project/paths.h"
#include "project/project_reader.h"

namespace halftune {
namespace {

fs::path find_project_file(const fs::path& path) {
  std::error_code failure;
  fs::path file = normal_path(path);
  if (fs::is_directory(file, failure)) file /= project_file_name;
  if (fs::status(file, failure).type() == fs::file_type::not_found) {
    throw InputError(file.string(),
                     ": there is no such project file. Check the path, or make one with halftune init.");
  }
  if (fs::file_size(file, failure) > largest_project_file && !failure) {
    throw InputError(file.string(),
                     ": is too large to be a project file. Name the .toml file, or its folder.");
  }
  return file;
}

}  // namespace

Project load_project(const fs::path& path, const std::vector<std::string>& overrides) {
  const fs::path file = find_project_file(path);
  return read_project(read_file(file), file, overrides);
}

}  // namespace halftune
