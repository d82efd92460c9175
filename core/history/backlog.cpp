#include "history/backlog.h"

#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <set>

#include "base/strings.h"
#include "history/event_rows.h"
#include "history/liveness_lock.h"
#include "history/run_writer.h"

// A backlog is a header and then events. Each is CBOR, after its length as eight little-endian bytes. The
// file's name is TIME.OWNER.
namespace halftune {
namespace {

constexpr std::int64_t backlog_format = 1;

fs::path backlog_folder(const fs::path& database) { return database.string() + "-backlog"; }

std::string framed(const std::string& bytes) {
  const std::uint64_t length = bytes.size();
  std::string frame(sizeof length, '\0');
  std::memcpy(frame.data(), &length, sizeof length);
  return frame + bytes;
}

// Unset at the end, which a kill may have torn.
std::optional<std::string> take_frame(std::string_view& bytes) {
  std::uint64_t length = 0;
  if (bytes.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > bytes.size() - sizeof length) return std::nullopt;
  std::string frame(bytes.substr(sizeof length, length));
  bytes.remove_prefix(sizeof length + length);
  return frame;
}

// Those that the header holds as they are.
void each_plain_field(auto& attempt, auto& position, const auto& field) {
  field("project", attempt.project);
  field("settings", attempt.settings);
  field("output_dir", attempt.output_dir);
  field("name", attempt.name);
  field("version", attempt.version);
  field("resume", attempt.resume);
  field("found_checkpoints", attempt.found_checkpoints);
  field("job", attempt.job);
  field("owner", attempt.owner);
  field("started_at", attempt.started_at);
  field("opened", position.opened);
  field("provisional", position.provisional);
  field("step", position.step);
}

std::string backlog_header(const Attempt& attempt, const RecordPosition& position) {
  nlohmann::json header = {{"format", backlog_format},
                           {"medium", name_of(attempt.medium)},
                           {"run", position.run.value_or(0)},
                           {"early_warnings", nlohmann::json::array()}};
  each_plain_field(attempt, position, [&](const char* key, const auto& value) { header[key] = value; });
  for (const WarningEvent& warning : position.early_warnings)
    header["early_warnings"].push_back(warning.message);
  std::string bytes;
  nlohmann::json::to_cbor(header, bytes);
  return framed(bytes);
}

struct StoredBacklog {
  Attempt attempt;
  RecordPosition position;
  std::vector<Event> events;
  std::int64_t written_at = 0;
};

void read_header(const nlohmann::json& header, Attempt& attempt, RecordPosition& position) {
  each_plain_field(attempt, position, [&](const char* key, auto& value) { header.at(key).get_to(value); });
  attempt.medium = parse_choice<Medium>(header.at("medium").get<std::string>()).value_or(Medium::images);
  if (const auto run = header.at("run").get<std::int64_t>(); run != 0) position.run = run;
  for (const auto& warning : header.at("early_warnings"))
    position.early_warnings.push_back({warning.get<std::string>()});
}

// Unset for one that another process has just settled, or that this release cannot read.
std::optional<StoredBacklog> read_backlog(const fs::path& file) {
  StoredBacklog backlog;
  try {
    struct stat facts{};
    if (::stat(file.c_str(), &facts) != 0) return std::nullopt;
    backlog.written_at = facts.st_mtime;
    const std::string content = read_file(file);
    std::string_view rest = content;
    const nlohmann::json header = nlohmann::json::from_cbor(take_frame(rest).value_or(""));
    if (header.at("format") != backlog_format) return std::nullopt;
    read_header(header, backlog.attempt, backlog.position);
    while (const auto frame = take_frame(rest)) {
      if (auto event = decode_event(*frame)) backlog.events.push_back(std::move(*event));
    }
  } catch (const DamagedRow&) {
    return backlog;  // as far as a power cut has left it whole
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return backlog;
}

std::set<fs::path> abandoned_backlogs(const fs::path& database) {
  std::set<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(backlog_folder(database), absent)) {
    const std::string name = entry.path().filename().string();
    const std::int64_t owner = leading_number(name.substr(name.rfind('.') + 1));
    if (!LivenessLock::is_taken(database, owner)) files.insert(entry.path());
  }
  return files;
}

}  // namespace

Backlog::Backlog(const fs::path& database, const Attempt& attempt, const RecordPosition& position)
    : file_(backlog_folder(database) / concat(std::setfill('0'), std::setw(20),
                                              std::chrono::system_clock::now().time_since_epoch().count(),
                                              ".", attempt.owner)),
      header_(backlog_header(attempt, position)) {}

void Backlog::keep(const std::vector<Event>& events) {
  std::string bytes = kept_bytes_ == 0 ? header_ : "";
  for (const Event& event : std::span(events).subspan(kept_events_))
    bytes += framed(encode_event(event).body.bytes);
  if (bytes.empty()) return;
  std::error_code reported_on_writing;
  fs::create_directories(file_.parent_path(), reported_on_writing);
  // A full disk may have left half of an event.
  fs::resize_file(file_, kept_bytes_, reported_on_writing);
  std::ofstream stream(file_, std::ios::binary | std::ios::app);
  if (!(stream << bytes << std::flush))
    throw RunError(file_.string(), ": cannot be written: ", std::strerror(errno), ".");
  kept_events_ = events.size();
  kept_bytes_ += bytes.size();
}

void settle_backlog(Database& database, const fs::path& file, const std::function<void()>& write) {
  database.write([&] {
    if (database.execute("INSERT OR IGNORE INTO settled_backlogs VALUES (?)", file.filename()) > 0) write();
  });
  std::error_code left_for_the_next;
  fs::remove(file, left_for_the_next);
}

void catch_up(Database& database) {
  bool checked = false;
  for (const fs::path& file : abandoned_backlogs(database.file())) {
    const std::optional<StoredBacklog> backlog = read_backlog(file);
    if (!backlog) continue;
    if (!std::exchange(checked, true)) database.require_intact();
    settle_backlog(database, file, [&] {
      RunWriter(database, backlog->attempt, backlog->position).write(backlog->events, backlog->written_at);
    });
  }
}

}  // namespace halftune
