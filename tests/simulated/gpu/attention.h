#pragma once

namespace simulated {

// A clock that only attention moves, so that its kernels' times are the same in every run. cuDNN's is the
// fastest and the memory-efficient one the slowest, unless "cudnn speed" or "attention speed" is broken.
double attention_milliseconds();

}  // namespace simulated
