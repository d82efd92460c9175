#include "history/remote_control.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "base/hash.h"

namespace halftune {
namespace {

// One byte each.
constexpr std::array<std::pair<char, Command>, 5> command_letters{{{'p', Command::pause},
                                                                   {'r', Command::resume},
                                                                   {'q', Command::stop},
                                                                   {'s', Command::save},
                                                                   {'v', Command::preview}}};

// Empty where there is no folder for the history.
fs::path command_pipe(const Project& project) try {
  const OutputSettings& output = project.settings.output;
  return history_file().parent_path() / "running" / Hasher().add((output.dir / output.name).string()).hex();
} catch (const std::exception&) {
  return {};
}

fs::path pause_mark(const fs::path& pipe) { return pipe.string() + ".paused"; }

// Fails while nobody reads, so the pipe of a run that was killed misleads nobody.
int open_to_command(const fs::path& pipe) { return ::open(pipe.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC); }

}  // namespace

RemoteControl::RemoteControl(const Project& project) : pipe_(command_pipe(project)) {}

RemoteControl::~RemoteControl() {
  if (descriptor_ < 0) return;
  ::unlink(pause_mark(pipe_).c_str());
  ::unlink(pipe_.c_str());
  ::close(descriptor_);
}

void RemoteControl::follow(const Event& event) {
  if (descriptor_ < 0 && !pipe_.empty() && std::holds_alternative<StartedEvent>(event)) {
    std::error_code unwritable;
    fs::create_directories(pipe_.parent_path(), unwritable);
    ::unlink(pause_mark(pipe_).c_str());
    ::unlink(pipe_.c_str());
    if (::mkfifo(pipe_.c_str(), 0600) == 0)
      descriptor_ = ::open(pipe_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  }
  const auto* pause = std::get_if<PauseEvent>(&event);
  if (pause == nullptr || descriptor_ < 0) return;
  pause->paused ? std::ofstream(pause_mark(pipe_)).close() : void(::unlink(pause_mark(pipe_).c_str()));
}

std::vector<Command> RemoteControl::take_commands() const {
  std::vector<Command> commands;
  for (char sent = 0; descriptor_ >= 0 && ::read(descriptor_, &sent, 1) == 1;) {
    for (const auto& [letter, command] : command_letters) {
      if (letter == sent) commands.push_back(command);
    }
  }
  return commands;
}

RemoteState remote_state(const Project& project) {
  const fs::path pipe = command_pipe(project);
  const int descriptor = open_to_command(pipe);
  if (descriptor < 0) return RemoteState::unreachable;
  ::close(descriptor);
  std::error_code unknown;
  return fs::exists(pause_mark(pipe), unknown) ? RemoteState::paused : RemoteState::training;
}

bool send_remotely(const Project& project, Command command) {
  const int descriptor = open_to_command(command_pipe(project));
  if (descriptor < 0) return false;
  bool sent = false;
  for (const auto& [letter, meant] : command_letters) {
    if (meant == command) sent = ::write(descriptor, &letter, 1) == 1;
  }
  ::close(descriptor);
  return sent;
}

}  // namespace halftune
