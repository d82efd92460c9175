#pragma once

#include <optional>
#include <string>

#include "data/picture_facts.h"

// Facts about pictures, kept between processes in one file of bounded size. Any number of processes and
// threads may use it at once. Nothing here throws over the file: what is missing or damaged is just not
// found.
namespace halftune {

std::optional<PictureFacts> cached_facts(const fs::path& picture, const std::string& version);
void cache_facts(const fs::path& picture, const std::string& version, const PictureFacts& facts);

}  // namespace halftune
