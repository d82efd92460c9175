#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "formats/byte_reader.h"
#include "formats/pickled/torch_archive.h"

namespace halftune {
namespace {

constexpr std::uint64_t most_zip_entries = 1'000'000;

struct ZipDirectory {
  std::uint64_t entries = 0;
  std::uint64_t offset = 0;
};

void expect_signature(ByteReader& reader, std::string_view signature) {
  if (reader.text(4) != signature)
    refuse_damaged(reader.path(), "its zip directory leads to the wrong place");
}

ZipDirectory find_directory(const ByteReader& archive) {
  constexpr std::size_t end_size = 22;
  constexpr std::size_t locator_size = 20;
  constexpr std::size_t longest_comment = 65535;
  const std::string_view all = as_text(archive.rest());
  const std::size_t tail = all.size() - std::min(all.size(), end_size + longest_comment);
  const std::size_t found = all.substr(tail).rfind("PK\x05\x06");
  if (found == std::string_view::npos) {
    throw InputError(archive.path().string(),
                     ": is truncated: the directory at the end of its zip archive is missing. ",
                     "Download or copy it again.");
  }
  const std::size_t end = tail + found;
  if (end < locator_size || all.substr(end - locator_size, 4) != "PK\x06\x07") {
    return {archive.ahead(end + 10).number<std::uint16_t>(), archive.ahead(end + 16).number<std::uint32_t>()};
  }
  ByteReader wide_end = archive.ahead(archive.ahead(end - locator_size + 8).number<std::uint64_t>());
  expect_signature(wide_end, "PK\x06\x06");
  return {wide_end.ahead(28).number<std::uint64_t>(), wide_end.ahead(44).number<std::uint64_t>()};
}

// Zip64: a field that does not fit 32 bits is all ones, and its value is in an extra record.
void widen(ByteReader extras, std::initializer_list<std::uint64_t*> fields) {
  while (extras.rest().size() >= 4) {
    const auto tag = extras.number<std::uint16_t>();
    ByteReader record(extras.take(extras.number<std::uint16_t>()), extras.path());
    if (tag != 1) continue;
    for (std::uint64_t* field : fields) {
      if (*field == UINT32_MAX) *field = record.number<std::uint64_t>();
    }
    return;
  }
}

Bytes entry_bytes(ByteReader header, std::uint64_t size) {
  expect_signature(header, "PK\x03\x04");
  header.take(22);
  const std::uint64_t name_size = header.number<std::uint16_t>();
  const std::uint64_t extras_size = header.number<std::uint16_t>();
  return header.ahead(name_size + extras_size).take(size);
}

}  // namespace

std::map<std::string_view, ZipEntry> list_zip(Bytes archive, const fs::path& path) {
  const ByteReader whole(archive, path);
  const ZipDirectory directory = find_directory(whole);
  if (directory.entries > most_zip_entries) refuse_past_limit(path, most_zip_entries, "files in an archive");

  std::map<std::string_view, ZipEntry> entries;
  ByteReader listing = whole.ahead(directory.offset);
  for (std::uint64_t index = 0; index < directory.entries; ++index) {
    expect_signature(listing, "PK\x01\x02");
    listing.take(4);  // versions
    const bool encrypted = (listing.number<std::uint16_t>() & 1U) != 0;
    const bool compressed = listing.number<std::uint16_t>() != 0;
    listing.take(8);  // time and CRC
    std::uint64_t stored_size = listing.number<std::uint32_t>();
    std::uint64_t full_size = listing.number<std::uint32_t>();
    const auto name_size = listing.number<std::uint16_t>();
    const auto extras_size = listing.number<std::uint16_t>();
    const auto comment_size = listing.number<std::uint16_t>();
    listing.take(8);  // disk and attributes
    std::uint64_t offset = listing.number<std::uint32_t>();
    const std::string_view name = listing.text(name_size);
    widen({listing.take(extras_size), path}, {&full_size, &stored_size, &offset});
    listing.take(comment_size);
    entries[name] = {entry_bytes(whole.ahead(offset), stored_size), encrypted || compressed};
  }
  return entries;
}

}  // namespace halftune
