// Preloaded into a program, this stops it once its libraries are loaded, and forks a copy for each request
// on its standard input, which is a socket. See fork_server.py.
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

struct Request {
  std::array<int, 3> streams{};
  // Each ends in a zero: the number of arguments, the working folder, the arguments, the variables.
  std::vector<char> words = std::vector<char>(1 << 17);
};

bool receive(Request& request) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(request.streams))> control{};
  iovec data{request.words.data(), request.words.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  const ssize_t size = ::recvmsg(STDIN_FILENO, &message, 0);
  if (size <= 0 || (message.msg_flags & MSG_TRUNC) != 0) return false;
  request.words.resize(size);
  std::memcpy(request.streams.data(), CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(request.streams));
  return true;
}

// Returns the arguments, and a null after them.
std::vector<char*> adopt(Request& request) {
  for (int number = 0; const int stream : request.streams) {
    ::dup2(stream, number++);
    ::close(stream);
  }
  std::vector<char*> words;
  for (std::size_t at = 0; at < request.words.size(); at += std::strlen(words.back()) + 1)
    words.push_back(&request.words[at]);
  if (::chdir(words.at(1)) != 0) std::abort();
  const auto variables = words.begin() + 2 + std::strtol(words[0], nullptr, 10);
  ::clearenv();
  for (auto variable = variables; variable != words.end(); ++variable) ::putenv(*variable);
  std::vector<char*> arguments(words.begin() + 2, variables);
  arguments.push_back(nullptr);
  return arguments;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc calls it by this name
extern "C" int __libc_start_main(void* entry, int /*count*/, char** /*arguments*/, void* init, void* fini,
                                 void* loader_fini, void* stack_end) {
  const auto start = reinterpret_cast<decltype(&__libc_start_main)>(::dlsym(RTLD_NEXT, "__libc_start_main"));
  for (Request request; receive(request); request = {}) {
    const pid_t child = ::fork();
    if (child == 0) {
      std::vector<char*> arguments = adopt(request);
      const int count = static_cast<int>(arguments.size()) - 1;
      return start(entry, count, arguments.data(), init, fini, loader_fini, stack_end);
    }
    for (const int stream : request.streams) ::close(stream);
    int status = 0;
    if (child < 0 || ::waitpid(child, &status, 0) < 0 || ::write(STDIN_FILENO, &status, sizeof(status)) < 0)
      break;
  }
  ::_exit(0);
}
