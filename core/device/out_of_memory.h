#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <optional>

#include "base/block_set.h"
#include "base/error.h"

namespace halftune {

// Whose memory ran out. cuDNN reports a lack of room for its workspace in the same words as its other faults.
enum class Shortage { host, device, device_or_cudnn };

// The first sentences of its error.
const char* shortage_in_words(Shortage shortage);

// A shortage that nothing was left to cure.
class OutOfMemory : public RunError {
 public:
  template <typename... Parts>
  explicit OutOfMemory(Shortage whose, const Parts&... explanation)
      : RunError(shortage_in_words(whose), explanation...), shortage(whose) {}

  Shortage shortage;
};

// Unset if the error is of another kind. Each library has its own way to say it.
std::optional<Shortage> shortage_in(const std::exception& error);

// Unset if the work is done. Otherwise memory ran out, and all that the work left on the device has been
// given back. Other errors pass.
std::optional<Shortage> attempt(c10::Device device, const std::function<void()>& work);

// For work that loads a model and has no plan: if a GPU runs out, it is done again with every block
// offloaded.
void offloading_if_short(c10::Device device, const std::function<void(const BlockSet& offloaded)>& work);

// Runs out of memory unless tensors of those sizes fit at once. For work that could not be taken back
// half-way.
void require_room(c10::Device device, const std::vector<std::int64_t>& bytes);

}  // namespace halftune
