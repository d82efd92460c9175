#pragma once

#include <optional>
#include <string>

#include "data/image_facts.h"

// Facts about images, kept between processes in one file of bounded size. Any number of processes and
// threads may use it at once. Nothing here throws over the file: what is missing or damaged is just not
// found.
namespace halftune {

std::optional<ImageFacts> cached_facts(const fs::path& image, const std::string& version);
void cache_facts(const fs::path& image, const std::string& version, const ImageFacts& facts);

}  // namespace halftune
