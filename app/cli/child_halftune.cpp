#include "app/cli/child_halftune.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "run/event_json.h"

namespace halftune {
namespace {

constexpr int exit_not_started = 127;

void close_once(int& descriptor) {
  if (descriptor >= 0) ::close(std::exchange(descriptor, -1));
}

RunError spawn_error(int cause) {
  return RunError("A process cannot be started: ", std::strerror(cause),
                  ". Close other programs, and try again.");
}

// The link serves even after an update has replaced the file, but the child is then listed as "exe".
fs::path own_program() {
  const fs::path link = "/proc/self/exe";
  std::error_code replaced;
  const fs::path file = fs::read_symlink(link, replaced);
  return fs::equivalent(file, link, replaced) ? file : link;
}

}  // namespace

ChildHalftune::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw spawn_error(errno);
  descriptor = ends[0];
  childs_end = ends[1];
}

ChildHalftune::Pipe::~Pipe() {
  close_once(descriptor);
  close_once(childs_end);
}

void ChildHalftune::Pipe::read_some() {
  std::array<char, 1U << 16U> buffer{};
  const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
  if (count > 0) {
    text.append(buffer.data(), static_cast<std::size_t>(count));
  } else if (count == 0 || errno != EINTR) {
    close_once(descriptor);
  }
}

ChildHalftune::ChildHalftune(std::vector<std::string> arguments, int shared_descriptor, Errors errors) {
  std::string program = own_program();
  std::vector<char*> words = {program.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);

  const pid_t parent = ::getpid();
  id_ = ::fork();
  if (id_ < 0) throw spawn_error(errno);
  if (id_ == 0) {
    std::signal(SIGTERM, SIG_DFL);
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    ::setpgid(0, 0);
    ::dup2(output_.childs_end, STDOUT_FILENO);
    if (errors == Errors::kept) ::dup2(errors_.childs_end, STDERR_FILENO);
    ::fcntl(shared_descriptor, F_SETFD, 0);
    if (::getppid() == parent) ::execv(program.c_str(), words.data());
    ::_exit(exit_not_started);
  }
  close_once(output_.childs_end);
  close_once(errors_.childs_end);
}

ChildHalftune::~ChildHalftune() {
  if (id_ < 0) return;
  send_signal(SIGTERM);
  close_once(output_.descriptor);
  close_once(errors_.descriptor);
  ::waitpid(id_, nullptr, 0);
}

std::vector<std::string> ChildHalftune::read_lines(std::chrono::milliseconds patience) {
  constexpr std::size_t errors_kept = 300;
  std::array<pollfd, 2> watched = {pollfd{output_.descriptor, POLLIN}, pollfd{errors_.descriptor, POLLIN}};
  ::poll(watched.data(), watched.size(), static_cast<int>(patience.count()));
  if (watched[0].revents != 0) output_.read_some();
  if (watched[1].revents != 0) errors_.read_some();
  if (errors_.text.size() > errors_kept) errors_.text.erase(0, errors_.text.size() - errors_kept);

  std::vector<std::string> lines = split(output_.text, '\n');
  output_.text = std::move(lines.back());
  lines.pop_back();
  return lines;
}

void ChildHalftune::send_signal(int number) const {
  if (id_ > 0) ::kill(id_, number);
}

std::string ChildHalftune::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, -1), &status, 0);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return "was killed, perhaps for lack of memory";
  const std::string how = WIFSIGNALED(status) ? concat("was ended by signal ", WTERMSIG(status), " (",
                                                       ::strsignal(WTERMSIG(status)), ")")
                                              : concat("exited with status ", WEXITSTATUS(status));
  const std::string last_line = split(trim(errors_.text), '\n').back();
  const bool explains = !last_line.empty() && !last_line.starts_with("warning: ");
  return explains ? concat(how, ": ", trim(last_line)) : how;
}

// A library in the child may print to stdout too.
std::optional<Event> event_in(const std::string& line) {
  try {
    return event_from_json(nlohmann::ordered_json::parse(line));
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace halftune
