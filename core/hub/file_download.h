#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>

#include "hub/cached_repository.h"
#include "hub/remote_repository.h"

namespace halftune {

// Puts the file into its commit's snapshot once its checksum holds. Whatever ends it early, the next call
// goes on from the bytes that came. Waits for another process that is fetching the same file. `progress` is
// told how many bytes are there. Throws InputError, RunError or Interrupted.
void download_file(RemoteRepository& remote, const RemoteFile& file, const CachedRepository& cache,
                   const std::function<void(std::int64_t)>& progress, const std::stop_token& stop);

}  // namespace halftune
