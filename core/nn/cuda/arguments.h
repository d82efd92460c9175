#pragma once

// What the host hands to a kernel. NVRTC compiles this folder with no standard library, so its files include
// only each other.
namespace halftune::cuda {

using Index = long long;

#ifdef HALFTUNE_DEVICE_CODE
template <typename Value>
__device__ Value& reach(void* address);
#endif

// Into the GPU's memory. Kernels follow only these, so that the simulated GPU can check each access.
template <typename Value>
struct Pointer {
  Value* address;

#ifdef HALFTUNE_DEVICE_CODE
  __device__ explicit operator bool() const { return address != nullptr; }
  __device__ Value& operator[](Index index) const { return reach<Value>(address + index); }
  __device__ Pointer operator+(Index count) const { return {address + count}; }
  template <typename Other>
  __device__ Pointer<Other> as() const {
    return {reinterpret_cast<Other*>(address)};
  }
#endif
};

enum class Type : int { fp16, bf16, fp32 };

// Values of any floating type, so that one kernel serves them all. They are computed with in fp32.
struct Array {
  Pointer<char> bytes;
  Type type;

#ifdef HALFTUNE_DEVICE_CODE
  __device__ explicit operator bool() const { return static_cast<bool>(bytes); }
#endif
};

inline constexpr int warp_size = 32;

// So many neighbouring values make a thread's widest load.
inline constexpr int pack_size = 8;

}  // namespace halftune::cuda
