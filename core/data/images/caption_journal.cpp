#include "data/images/caption_journal.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"

namespace halftune {
namespace {

constexpr const char* unfinished_name = "unfinished";

struct JournalEntry {
  std::string name;  // inside the folder
  std::optional<std::string> before;
  std::string after;
};

// CBOR's strings, unlike JSON's, hold a caption in any encoding.
void write_entry(const fs::path& path, const JournalEntry& entry) {
  nlohmann::json object = {{"name", entry.name}, {"after", entry.after}};
  if (entry.before) object["before"] = *entry.before;
  write_atomically(path, {std::as_bytes(std::span<const std::uint8_t>(nlohmann::json::to_cbor(object)))});
}

JournalEntry read_entry(const fs::path& path) try {
  const auto object = nlohmann::json::from_cbor(read_file(path));
  JournalEntry entry{object.at("name"), std::nullopt, object.at("after")};
  if (object.contains("before")) entry.before = object["before"].get<std::string>();
  return entry;
} catch (const nlohmann::json::exception&) {
  throw InputError(path.string(), ": is damaged, so one caption cannot be undone. Remove it, and try again.");
}

std::vector<JournalEntry> entries_in(const fs::path& folder) {
  std::vector<JournalEntry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".cbor") entries.push_back(read_entry(file.path()));
  }
  return entries;
}

FolderLock journal_lock(const fs::path& folder) {
  const fs::path place =
      data_folder() / "captions" / Hasher().add(fs::weakly_canonical(folder).native()).hex();
  require_writable_folder(place);
  try {
    return FolderLock(place);
  } catch (const InputError&) {
    throw InputError(folder.string(), ": is being captioned by another Halftune. Wait for that, or stop it.");
  }
}

// A link stays one.
fs::path linked_file(const fs::path& file) { return fs::weakly_canonical(file); }

}  // namespace

std::optional<std::string> content_if_present(const fs::path& file) {
  std::error_code unknown;
  return fs::exists(file, unknown) ? std::optional(read_file(file)) : std::nullopt;
}

CaptionJournal::CaptionJournal(const fs::path& folder) : folder_(folder), lock_(journal_lock(folder)) {}

std::int64_t CaptionJournal::latest_number() const {
  std::int64_t latest = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(lock_.place()))
    latest = std::max(latest, parse_number<std::int64_t>(entry.path().filename().string()).value_or(0));
  return latest;
}

std::set<fs::path> CaptionJournal::begin(const std::string& recipe) {
  recipe_ = recipe;
  const std::int64_t latest = latest_number();
  const bool goes_on = content_if_present(lock_.place() / concat(latest) / unfinished_name) == recipe;
  current_ = lock_.place() / concat(goes_on ? latest : latest + 1);
  std::set<fs::path> written;
  if (!goes_on) return written;
  for (const JournalEntry& entry : entries_in(current_)) {
    const auto content = content_if_present(folder_ / entry.name);
    if (content && content != entry.before) written.insert((folder_ / entry.name).lexically_normal());
  }
  return written;
}

void CaptionJournal::write(const fs::path& file, const std::string& caption) {
  if (!fs::exists(current_ / unfinished_name)) write_atomically(current_ / unfinished_name, recipe_);
  const std::string name = file.lexically_relative(folder_);
  const fs::path record = current_ / (Hasher().add(name).hex() + ".cbor");
  std::optional<std::string> before = content_if_present(file);
  if (!before && fs::exists(record)) before = read_entry(record).before;
  const std::string after = caption + "\n";
  write_entry(record, {name, before, after});
  write_atomically(linked_file(file), after);
}

void CaptionJournal::finish() const { fs::remove(current_ / unfinished_name); }

std::optional<UndoneCaptions> CaptionJournal::undo() const {
  const std::int64_t latest = latest_number();
  if (latest == 0) return std::nullopt;
  const fs::path place = lock_.place() / concat(latest);
  UndoneCaptions undone;
  for (const JournalEntry& entry : entries_in(place)) {
    const fs::path file = linked_file(folder_ / entry.name);
    const auto content = content_if_present(file);
    if (content == entry.before) continue;
    if (content && content != entry.after) {
      undone.edited.push_back(entry.name);
      continue;
    }
    entry.before ? write_atomically(file, *entry.before) : void(fs::remove(file));
    ++undone.restored;
  }
  std::ranges::sort(undone.edited);
  fs::remove_all(place);
  undone.has_earlier = latest_number() > 0;
  return undone;
}

}  // namespace halftune
