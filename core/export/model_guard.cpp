#include "export/model_guard.h"

#include "base/error.h"

namespace halftune {

ModelGuard::ModelGuard(std::vector<const TensorTable*> tables) : tables_(std::move(tables)) {
  for (const TensorTable* table : tables_) {
    for (const auto& [name, tensor] : *table) {
      if (tensor.file && !write_times_.contains(tensor.file.get()))
        write_times_[tensor.file.get()] = tensor.file->write_time();
    }
  }
  sample_ = sample();
}

std::string ModelGuard::sample() const {
  constexpr std::size_t sampled_bytes = 256;
  std::string all;
  for (const TensorTable* table : tables_) {
    all += fingerprint(*table, sampled_bytes);
    evict(*table);
  }
  return all;
}

void ModelGuard::verify() const {
  for (auto& [file, known_time] : write_times_) {
    const std::int64_t time = file->write_time();
    if (file->lost_bytes() || (time != known_time && sample() != sample_)) {
      throw InputError(file->path().string(),
                       ": was truncated or overwritten while in use. Nothing was learned from ",
                       "it after that. Restore the file, and resume.");
    }
    known_time = time;
  }
}

}  // namespace halftune
