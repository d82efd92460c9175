#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

namespace halftune {

// While it lives, this thread's work never passes through autograd, and may take kernels that round otherwise
// than training's do. Unlike LibTorch's InferenceMode, it leaves no mark on the tensors that are made.
class Inference {
 public:
  static bool is_on() {
    return c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView) &&
           !c10::GradMode::is_enabled();
  }

 private:
  c10::NoGradGuard no_grad_;
  at::AutoDispatchBelowADInplaceOrView below_autograd_;
};

}  // namespace halftune
