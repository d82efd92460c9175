#pragma once

namespace halftune {

// Whether this CPU has the instructions of the kernels in this folder. Every CPU with AVX2 has F16C.
inline bool kernels_run() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

inline bool wide_kernels_run() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

inline bool paired_products_run() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl");
#else
  return false;
#endif
}

// Whether LibTorch would use no wider ones for a product. MKL uses AVX-512 only on Intel's CPUs.
inline bool own_products_pay() {
#ifdef __x86_64__
  return kernels_run() && (__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx512f"));
#else
  return false;
#endif
}

}  // namespace halftune
