#pragma once

#include <map>

#include "formats/safetensors.h"

namespace halftune {

// Weights are read in place from their files, so another program can change them in mid-run.
class ModelGuard {
 public:
  // The tables must outlive it.
  explicit ModelGuard(std::vector<const TensorTable*> tables);

  // Throws InputError if a file has been cut short or written over. Cheap while none has been touched.
  void verify() const;

 private:
  std::string sample() const;

  std::vector<const TensorTable*> tables_;
  std::string sample_;
  mutable std::map<const MappedFile*, std::int64_t> write_times_;
};

}  // namespace halftune
