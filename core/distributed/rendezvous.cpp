#include "distributed/rendezvous.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <unistd.h>

// LibTorch holds Gloo, but shows its declarations only to those who have Gloo's headers.
#define USE_C10D_GLOO
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <thread>

#include "base/process.h"
#include "distributed/backend.h"
#include "distributed/nccl/nccl_backend.h"

namespace halftune {
namespace {

constexpr auto time_to_meet = std::chrono::minutes(10);
constexpr auto time_to_connect = std::chrono::minutes(2);
constexpr auto no_time_limit = std::chrono::hours(24 * 365);

std::optional<in_addr> loopback_address(const std::string& host) {
  in_addr address{};
  if (::inet_pton(AF_INET, host == "localhost" ? "127.0.0.1" : host.c_str(), &address) != 1)
    return std::nullopt;
  return ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET ? std::optional(address) : std::nullopt;
}

// By itself, a TCPStore listens on every interface.
int socket_bound_to(in_addr address, std::uint16_t port) {
  const sockaddr_in place{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = address};
  const int descriptor = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int reuse = 1;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  if (::bind(descriptor, reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0) return descriptor;
  const int cause = errno;
  ::close(descriptor);
  throw RunError(std::strerror(cause));
}

c10::intrusive_ptr<c10d::Store> open_store(const RankInfo& place) {
  if (!place.meeting_file.empty()) {
    return c10::make_intrusive<c10d::FileStore>(place.meeting_file.string(), static_cast<int>(place.size));
  }
  c10d::TCPStoreOptions options{.port = place.port,
                                .isServer = place.rank == 0 && !place.launcher_serves,
                                .waitWorkers = false,
                                .timeout = time_to_meet};
  try {
    if (const auto address = loopback_address(place.host); address && options.isServer) {
      options.masterListenFd = socket_bound_to(*address, place.port);
    }
    // torchrun's store outlives the processes that it restarts.
    return c10::make_intrusive<c10d::PrefixStore>(
        "halftune-" + environment_variable("TORCHELASTIC_RESTART_COUNT"),
        c10::make_intrusive<c10d::TCPStore>(place.host, options));
  } catch (const std::exception& error) {
    throw RunError("The processes cannot meet at ", place.host, ":", place.port, " (", plain_cause(error),
                   "). Check MASTER_ADDR and MASTER_PORT.");
  }
}

// Some releases of Gloo announce each connection on stdout, where only events may go.
class SilencedOutput {
 public:
  SilencedOutput() : kept_(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
    const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
    ::dup2(nowhere, STDOUT_FILENO);
    ::close(nowhere);
  }
  ~SilencedOutput() {
    std::cout.flush();
    ::dup2(kept_, STDOUT_FILENO);
    ::close(kept_);
  }
  SilencedOutput(const SilencedOutput&) = delete;
  SilencedOutput& operator=(const SilencedOutput&) = delete;

 private:
  int kept_;
};

}  // namespace

Meeting::Meeting(RankInfo place, const Channel& channel)
    : place_(std::move(place)), store_(open_store(place_)) {
  // NCCL has no other way to be told.
  if (on_one_machine()) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  call_the_roll(channel);
}

bool Meeting::on_one_machine() const {
  return place_.local_size == place_.size || loopback_address(place_.host);
}

// Unlike Gloo's own wait, this one can be stopped, and knows who is missing.
void Meeting::call_the_roll(const Channel& channel) const {
  const auto deadline = std::chrono::steady_clock::now() + time_to_meet;
  store_->set(concat("present/", place_.rank), "yes");
  for (std::int64_t rank = 0; rank < place_.size; ++rank) {
    while (!store_->check({concat("present/", rank)})) {
      channel.throw_if_stopping();
      if (std::chrono::steady_clock::now() > deadline) {
        throw RunError("The process of rank ", rank, " has not come in ", time_to_meet.count(),
                       " minutes. Check WORLD_SIZE, and that every machine has started.");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

c10::intrusive_ptr<c10d::Backend> Meeting::open_gloo(const std::string& name,
                                                     std::optional<std::chrono::minutes> patience) const {
  using Gloo = c10d::ProcessGroupGloo;
  const SilencedOutput silence;
  try {
    const std::string interface = split(environment_variable("GLOO_SOCKET_IFNAME"), ',').front();
    const auto options = Gloo::Options::create(time_to_connect);
    options->devices.push_back(on_one_machine()    ? Gloo::createDeviceForHostname("127.0.0.1")
                               : interface.empty() ? Gloo::createDefaultDevice()
                                                   : Gloo::createDeviceForInterface(interface));
    options->threads = 1;
    c10::intrusive_ptr<c10d::Backend> backend =
        c10::make_intrusive<Gloo>(c10::make_intrusive<c10d::PrefixStore>(name, store_),
                                  static_cast<int>(place_.rank), static_cast<int>(place_.size), options);
    backend->setTimeout(patience.value_or(no_time_limit));
    return backend;
  } catch (const std::exception& error) {
    throw RunError("The processes cannot connect to each other (", plain_cause(error),
                   "). Across machines, name the network interface that they share in GLOO_SOCKET_IFNAME.");
  }
}

c10::intrusive_ptr<c10d::Backend> Meeting::open_nccl() const {
  void* library = ::dlopen(plugin_path("nccl-backend.so").c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw RunError("Several GPUs need NCCL, which this build lacks (", ::dlerror(),
                   "). Use a Halftune that was built without HALFTUNE_TORCH, or one process.");
  }
  // By default, NCCL's watchdog ends the process with a stack trace. This makes the collective throw.
  ::setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", /*replace=*/0);
  const auto open = reinterpret_cast<decltype(&halftune_open_nccl)>(::dlsym(library, "halftune_open_nccl"));
  c10::intrusive_ptr<c10d::Backend> backend;
  open(c10::make_intrusive<c10d::PrefixStore>("nccl", store_), static_cast<int>(place_.rank),
       static_cast<int>(place_.size), backend);
  // The lifeline tells a lost process from a slow one.
  backend->setTimeout(no_time_limit);
  return backend;
}

}  // namespace halftune
