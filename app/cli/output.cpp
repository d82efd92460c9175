#include "app/cli/output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>
#include <thread>

#include "app/cli/commands.h"
#include "base/process.h"
#include "run/channel.h"

namespace halftune {
namespace {

using OutputClock = std::chrono::steady_clock;

constexpr auto patience_with_a_stalled_reader = std::chrono::seconds(5);
constexpr auto time_for_last_words = std::chrono::milliseconds(500);

std::atomic<bool> told_to_end = false;
std::atomic<bool> reader_may_leave = false;

// One of the two streams.
struct Outlet {
  // A copy of the descriptor, since stdout itself is silenced while processes connect.
  explicit Outlet(int number) : descriptor(::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) {}

  // In pieces that a pipe takes whole, so that a slow reader is told from one who has stalled.
  void write(std::string_view bytes) {
    while (!bytes.empty() && failure == 0) {
      const ssize_t count = ::write(descriptor, bytes.data(), std::min<std::size_t>(bytes.size(), PIPE_BUF));
      if (count >= 0) {
        bytes.remove_prefix(static_cast<std::size_t>(count));
        ++pieces_written;
      } else if (errno == EAGAIN) {
        pollfd room{.fd = descriptor, .events = POLLOUT};
        ::poll(&room, 1, -1);
      } else if (errno != EINTR) {
        // A terminal that was closed answers as a failing disk does.
        failure = errno == EIO && is_terminal ? EPIPE : errno;
      }
    }
  }

  const int descriptor;
  const bool is_terminal = ::isatty(descriptor) == 1;
  std::atomic<int> failure = 0;
  std::atomic<std::int64_t> pieces_written = 0;
};

// Writes in order, on a thread that is never joined, since it may never return.
class BackgroundWriter {
 public:
  BackgroundWriter() {
    std::thread([this] {
      while (true) {
        for (const auto& [outlet, bytes] : waiting_.take(std::chrono::hours(1))) {
          outlet->write(bytes);
          --unwritten_;
        }
      }
    }).detach();
  }

  void post(Outlet& outlet, std::string bytes) {
    ++unwritten_;
    waiting_.post({&outlet, std::move(bytes)});
  }

  bool is_done() const { return unwritten_ == 0; }

 private:
  Mailbox<std::pair<Outlet*, std::string>> waiting_;
  std::atomic<std::int64_t> unwritten_ = 0;
};

struct Output {
  Outlet out{STDOUT_FILENO};
  Outlet errors{STDERR_FILENO};
  BackgroundWriter* out_writer = nullptr;
  BackgroundWriter* errors_writer = nullptr;

  bool is_done() const {
    return errors_writer == nullptr || (out_writer->is_done() && errors_writer->is_done());
  }
  std::int64_t progress() const { return out.pieces_written + errors.pieces_written; }
};

// Never destroyed, since its threads outlive main.
Output& process_output() {
  static auto* const output = new Output;
  return *output;
}

bool lead_to_one_place(const Outlet& one, const Outlet& other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one.descriptor, &first) == 0 && ::fstat(other.descriptor, &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// Returns false if it gave up.
bool wait_for_output(const std::function<bool(OutputClock::duration stalled)>& gives_up) {
  const Output& output = process_output();
  auto moved_at = OutputClock::now();
  for (std::int64_t seen = output.progress(); !output.is_done();) {
    if (const std::int64_t now = output.progress(); std::exchange(seen, now) != now)
      moved_at = OutputClock::now();
    if (gives_up(OutputClock::now() - moved_at)) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace

void write_to(Stream stream, std::string bytes) {
  Output& output = process_output();
  Outlet& outlet = stream == Stream::out ? output.out : output.errors;
  BackgroundWriter* writer = stream == Stream::out ? output.out_writer : output.errors_writer;
  writer != nullptr ? writer->post(outlet, std::move(bytes)) : outlet.write(bytes);
}

void write_in_background() {
  Output& output = process_output();
  if (output.out_writer != nullptr) return;
  output.out_writer = new BackgroundWriter;
  // On one terminal or in one log, lines must keep their order.
  output.errors_writer =
      lead_to_one_place(output.out, output.errors) ? output.out_writer : new BackgroundWriter;
}

void let_reader_leave() { reader_may_leave = true; }

bool stdout_has_failed() { return process_output().out.failure != 0; }

void stop_waiting_for_readers() { told_to_end = true; }

int finish_output(int status) {
  const auto has_stalled = [](OutputClock::duration stalled) {
    return told_to_end && stalled > patience_with_a_stalled_reader;
  };
  if (!wait_for_output(has_stalled)) return reader_may_leave || status != exit_done ? status : exit_failed;
  const int failure = process_output().out.failure;
  if (failure == 0 || (reader_may_leave && (failure == EPIPE || failure == EBADF))) return status;
  write_to(Stream::errors, concat("error: Standard output could not be written: ", std::strerror(failure),
                                  ". What it received is incomplete.\n"));
  wait_for_output(has_stalled);
  return status == exit_done ? exit_failed : status;
}

void quit_now(int status) {
  const auto deadline = OutputClock::now() + time_for_last_words;
  wait_for_output([&](OutputClock::duration) { return OutputClock::now() > deadline; });
  exit_at_once(status);
}

}  // namespace halftune
