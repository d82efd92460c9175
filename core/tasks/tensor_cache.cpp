#include "tasks/tensor_cache.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include <semaphore>

#include "base/error.h"
#include "base/hash.h"
#include "formats/safetensors.h"

namespace halftune {

bool TensorCache::has_file(const std::string& key) const {
  std::error_code unknown;
  return fs::exists(path_of(key), unknown);
}

NamedTensors TensorCache::read(const std::string& key) const {
  try {
    TensorFile file = read_safetensors(path_of(key));
    if (file.metadata["checksum"] != fingerprint(file.tensors)) return {};
    NamedTensors tensors;
    for (const auto& [name, stored] : file.tensors) tensors[name] = view_of(stored).clone();
    return tensors;
  } catch (const InputError&) {
    return {};
  }
}

NamedTensors TensorCache::get(const std::string& key, const std::function<NamedTensors()>& compute,
                              Channel& channel) {
  NamedTensors entry = find(key);
  return entry.empty() ? put(key, compute(), channel) : entry;
}

NamedTensors TensorCache::find(const std::string& key) {
  if (const auto held = unwritten_.find(key); held != unwritten_.end()) return held->second;
  const fs::path path = path_of(key);
  if (served_.insert(path).second) {
    std::error_code absent;
    fs::last_write_time(path, fs::file_time_type::clock::now(), absent);
  }
  return read(key);
}

NamedTensors TensorCache::put(const std::string& key, const NamedTensors& computed, Channel& channel) {
  NamedTensors tensors = on_host(computed);
  try {
    const TensorTable table = stored_view_of(tensors);
    write_safetensors_unsynced(path_of(key), {table, {{"checksum", fingerprint(table)}}});
  } catch (const RunError& error) {
    if (unwritten_.empty()) channel.warn(concat("Encoded inputs are kept in memory instead. ", error.what()));
    unwritten_[key] = tensors;
  }
  return tensors;
}

void TensorCache::trim(std::int64_t limit_bytes, Channel& channel) const {
  std::vector<std::tuple<fs::file_time_type, std::int64_t, fs::path>> spare;
  std::int64_t total = 0;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(folder_, gone)) {
    const auto size = static_cast<std::int64_t>(entry.file_size(gone));
    if (gone) continue;
    // Another process may be writing it.
    const bool fresh = fs::file_time_type::clock::now() - entry.last_write_time(gone) < std::chrono::hours(1);
    if (entry.path().extension() != ".safetensors" && fresh) continue;
    total += size;
    if (!served_.contains(entry.path())) spare.emplace_back(entry.last_write_time(gone), size, entry.path());
  }
  std::ranges::sort(spare);
  for (const auto& [time, size, path] : spare) {
    if (total > limit_bytes && fs::remove(path, gone)) total -= size;
  }
  if (total > limit_bytes) {
    channel.warn(concat("This run's encoded inputs take ", readable_bytes(total),
                        ", more than cache.limit_gib. They are kept until another run needs the room."));
  }
}

std::string remembered_fingerprint(const TensorTable& tensors) {
  constexpr std::size_t worth_remembering = std::size_t{1} << 30U;
  std::set<std::string> files;
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += tensor.bytes.size();
    if (const auto& file = tensor.file)
      files.insert(concat(fs::absolute(file->path()), file->bytes().size(), " ", file->write_time()));
  }
  if (bytes < worth_remembering) return fingerprint(tensors);
  const fs::path note =
      cache_folder() / "fingerprints" / Hasher().add(join(files, "\n")).add(fingerprint(tensors, 64)).hex();
  std::error_code failure;
  if (const fs::path known = fs::read_symlink(note, failure); !failure) return known;
  std::string print = fingerprint(tensors);
  // A link appears whole or not at all.
  fs::create_directories(note.parent_path(), failure);
  fs::create_symlink(print, note, failure);
  return print;
}

void ReadAhead::start(Reads reads) {
  results_.clear();
  for (auto& [key, read] : reads) {
    // Where no thread can be had, the read is made when it is needed.
    results_[key] = std::async(std::launch::async | std::launch::deferred, [own = std::move(read)] {
      static std::counting_semaphore<> turns(most_reads_at_once);
      turns.acquire();
      const auto ending = c10::make_scope_exit([] { turns.release(); });
      try {
        return own();
      } catch (const std::exception&) {
        return NamedTensors();
      }
    });
  }
}

NamedTensors ReadAhead::find(const std::string& key) const {
  const auto found = results_.find(key);
  return found != results_.end() ? found->second.get() : NamedTensors();
}

}  // namespace halftune
