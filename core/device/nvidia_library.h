#pragma once

#include <dlfcn.h>

namespace halftune {

// The driver, NVML or NVRTC, whose headers a build must do without. Their functions return 0, or the number
// of an error. They stay loaded.
class NvidiaLibrary {
 public:
  static constexpr int not_found_error = 500;

  explicit NvidiaLibrary(const char* file) : handle_(::dlopen(file, RTLD_LAZY | RTLD_GLOBAL)) {}
  bool is_present() const { return handle_ != nullptr; }

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    void* function = is_present() ? ::dlsym(handle_, name) : nullptr;
    return function == nullptr ? not_found_error
                               : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

 private:
  void* handle_;
};

}  // namespace halftune
