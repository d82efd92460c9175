#include "data/images/review/digest.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "base/hash.h"
#include "data/images/image_facts.h"
#include "data/images/review/sharpness.h"

namespace halftune {
namespace {

constexpr double reduced_side = 512;
constexpr double longest_reduced_side = 2048;

std::string digest_checksum(const std::string& record) { return Hasher().add(record).hex(); }

std::optional<ImageDigest> read_digest(const fs::path& file) {
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return std::nullopt;
  try {
    const std::string content = read_file(file);
    const std::string record = content.substr(std::min(digest_checksum("").size(), content.size()));
    if (!content.starts_with(digest_checksum(record))) return std::nullopt;
    const nlohmann::json fields = nlohmann::json::from_cbor(record);
    ImageDigest digest{{fields[0], fields[1]}, fields[2]};
    digest.miniature = {{fields[3], fields[4]}, fields[5].get_binary()};
    return digest;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void write_digest(const fs::path& file, const ImageDigest& digest) try {
  const Miniature& small = digest.miniature;
  std::string record;
  nlohmann::json::to_cbor({digest.size.width, digest.size.height, digest.sharpness, small.size.width,
                           small.size.height, nlohmann::json::binary(small.grey)},
                          record);
  write_atomically(file, digest_checksum(record) + record, Sync::no);
} catch (const RunError&) {  // NOLINT(bugprone-empty-catch): it is only a shortcut
}

}  // namespace

Image load_reduced(const fs::path& path, const Cutout& cutout) {
  const Size whole = cutout.size_from(image_size(path));
  const auto [shorter, longer] = std::minmax(whole.width, whole.height);
  const double scale = std::min(
      {1.0, reduced_side / static_cast<double>(shorter), longest_reduced_side / static_cast<double>(longer)});
  const auto reduced = [&](std::int64_t side) {
    return std::max<std::int64_t>(std::llround(scale * static_cast<double>(side)), 1);
  };
  const Size size{reduced(whole.width), reduced(whole.height)};
  return load_image(path, size, {size}, cutout);
}

ImageDigest digest_of(const fs::path& path, const Cutout& cutout) {
  const ImageFacts facts = image_facts(path);
  // Among the encoded inputs, so that cache.limit_gib bounds these too.
  const fs::path file =
      cache_folder() / "encoded" / Hasher().add("digest 1").add(facts.content_hash).add(cutout.key()).hex();
  if (std::optional<ImageDigest> known = read_digest(file)) return std::move(*known);
  const Image image = load_reduced(path, cutout);
  ImageDigest digest{cutout.size_from(facts.size), sharpness_of(image), miniature_of(image)};
  write_digest(file, digest);
  return digest;
}

}  // namespace halftune
