#include "tests/simulated/threads/threads.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

// Leaves this stack for another that was left here. swapcontext would make a system call each time.
extern "C" void simulated_switch(void** left, void* entered);
asm(R"(
  .pushsection .text
  .hidden simulated_switch
  .globl simulated_switch
simulated_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace simulated {

Place3 threadIdx, blockIdx, blockDim, gridDim;  // NOLINT(readability-identifier-naming)

namespace {

constexpr unsigned lanes = 32;
constexpr unsigned most_threads = 1024;
constexpr std::size_t stack_words = 4096 + 8;  // not a power of two, which would crowd the cache

struct Barrier {
  unsigned arrived = 0;
  unsigned round = 0;
};

struct Warp {
  Barrier barrier;
  std::array<WarpWords, 2> values{};  // of this round and the last
};

struct Thread {
  void* stack = nullptr;  // null once it has ended
  const Barrier* awaited = nullptr;
  unsigned round = 0;
};

struct Block {
  const Kernel* kernel = nullptr;
  const void* arguments = nullptr;
  Range (*range_of)(std::uintptr_t) = nullptr;
  std::array<Range, 16> ranges;  // the latest that were reached
  std::size_t ranges_met = 0;
  void* scheduler = nullptr;
  unsigned running = 0;
  Barrier barrier;
  std::array<Warp, most_threads / lanes> warps;
  std::array<Thread, most_threads> threads;
} block;

std::map<std::string_view, Kernel>& kernels() {
  static std::map<std::string_view, Kernel> all;
  return all;
}

[[noreturn]] void fault(const char* what) {
  std::fprintf(stderr, "The kernel %s %s, in thread %u of block (%u, %u, %u).\n",
               std::string(block.kernel->name).c_str(), what, threadIdx.x, blockIdx.x, blockIdx.y,
               blockIdx.z);
  std::abort();
}

void pass_if_complete(Barrier& barrier, unsigned expected) {
  if (barrier.arrived == expected) barrier = {0, barrier.round + 1};
}

void meet(Barrier& barrier, unsigned expected) {
  Thread& own = block.threads[threadIdx.x];
  own.awaited = &barrier;
  own.round = barrier.round;
  ++barrier.arrived;
  pass_if_complete(barrier, expected);
  simulated_switch(&own.stack, block.scheduler);
}

[[noreturn]] void run_thread() {
  block.kernel->run(block.arguments);
  if (block.barrier.arrived > 0) fault("ended a thread that others wait for");
  --block.running;
  block.threads[threadIdx.x].stack = nullptr;
  void* ended = nullptr;
  simulated_switch(&ended, block.scheduler);
  std::abort();
}

void run_block(bool backwards) {
  static std::vector<void*> stacks(most_threads * stack_words);
  for (unsigned index = 0; index < blockDim.x; ++index) {
    // Six registers, where to go on, and the place of a caller's address.
    void** const frame = stacks.data() + (index + 1) * stack_words - 8;
    frame[6] = reinterpret_cast<void*>(&run_thread);
    block.threads[index] = {static_cast<void*>(frame)};
  }
  for (block.running = blockDim.x; block.running > 0;) {
    bool moved = false;
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = backwards ? blockDim.x - 1 - turn : turn;
      const Thread& thread = block.threads[threadIdx.x];
      if (thread.stack == nullptr || (thread.awaited != nullptr && thread.awaited->round == thread.round))
        continue;
      simulated_switch(&block.scheduler, thread.stack);
      moved = true;
    }
    if (!moved) fault("has a barrier or a shuffle that some threads do not reach");
  }
}

}  // namespace

bool add_kernel(std::string_view name, Kernel kernel) {
  kernel.name = name;
  return kernels().emplace(name, kernel).second;
}

Kernel* find_kernel(std::string_view name) {
  const auto found = kernels().find(name);
  return found == kernels().end() ? nullptr : &found->second;
}

void run_grid(const Kernel& kernel, const void* arguments, Place3 blocks, unsigned threads,
              Range (*range_of)(std::uintptr_t)) {
  block.kernel = &kernel;
  block.arguments = arguments;
  block.range_of = range_of;
  block.ranges = {};
  gridDim = blocks;
  blockDim = {threads, 1, 1};
  bool backwards = false;
  for (unsigned z = 0; z < blocks.z; ++z) {
    for (unsigned y = 0; y < blocks.y; ++y) {
      for (unsigned x = 0; x < blocks.x; ++x) {
        blockIdx = {x, y, z};
        run_block(backwards);
        backwards = !backwards;
      }
    }
  }
}

void meet_block() { meet(block.barrier, blockDim.x); }

const WarpWords& exchange(const std::array<unsigned, 3>& words) {
  Warp& warp = block.warps[threadIdx.x / lanes];
  WarpWords& values = warp.values[warp.barrier.round % 2];
  for (std::size_t index = 0; index < words.size(); ++index)
    values[index][threadIdx.x % lanes] = words[index];
  meet(warp.barrier, lanes);
  return values;
}

unsigned shuffle(unsigned mask, unsigned value, int lane) {
  if (mask != ~0U) fault("shuffles within part of a warp, which is not simulated");
  return exchange({value})[0][lane % lanes];
}

void* checked(const void* address, std::size_t bytes, std::size_t alignment) {
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  if ((first & (alignment - 1)) != 0) fault("follows a misaligned address");
  const auto holds = [&](const Range& range) { return first >= range.first && first + bytes <= range.end; };
  for (const Range& range : block.ranges) {
    if (holds(range)) return range.on_host + (first - range.first);
  }
  const Range& range = block.ranges[block.ranges_met++ % block.ranges.size()] = block.range_of(first);
  if (!holds(range)) fault("reaches outside the GPU's live tensors");
  return range.on_host + (first - range.first);
}

}  // namespace simulated
