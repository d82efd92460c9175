#include <nlohmann/json.hpp>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/utf8.h"
#include "project/paths.h"
#include "run/event_json.h"

namespace halftune {
namespace {

std::atomic<bool> ctrl_c_pressed = false;

// It then cuts a wait for the keyboard short, which a handler set by std::signal would not.
void catch_ctrl_c() {
  struct sigaction action{};
  action.sa_handler = [](int /*number*/) { ctrl_c_pressed = true; };
  ::sigaction(SIGINT, &action, nullptr);
}

// Without its line break. Unset at the end of the input, or after Ctrl-C.
std::optional<std::string> read_input_line() {
  std::string line;
  int byte = 0;
  while ((byte = std::getchar()) != EOF && byte != '\n') line += static_cast<char>(byte);
  if (std::ferror(stdin) != 0) {
    if (errno != EINTR) throw InputError("Standard input could not be read: ", std::strerror(errno), ".");
    std::clearerr(stdin);
    return std::nullopt;
  }
  if (byte == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  // Some editors and shells begin a file with a byte order mark.
  if (constexpr std::string_view mark = "\uFEFF"; line.starts_with(mark)) line.erase(0, mark.size());
  return line;
}

// Takes turns between stdin and the model. Stdout gets only the replies, or the events.
class ChatConsole {
 public:
  ChatConsole(const ChatArguments& arguments, Channel& channel)
      : json_(arguments.json),
        channel_(channel),
        question_{.system = arguments.request.system,
                  .settings = arguments.request.preview,
                  .strength = arguments.request.strength} {}

  // Returns the exit status.
  int talk(Chat& chat) {
    print_warnings();
    if (json_) print_json({{"event", "ready"}});
    if (at_keyboard_) catch_ctrl_c();
    to_the_user("Type a message. Ctrl-C stops a reply, and Ctrl-D ends the chat.\n");
    int status = exit_done;
    for (std::int64_t number = 1; !stdout_has_failed(); ++number) {
      to_the_user("\n> ");
      ctrl_c_pressed = false;
      const std::optional<std::string> line = read_input_line();
      if (!line && !ctrl_c_pressed) break;
      if (!line || trim(*line).empty()) continue;
      try {
        take_turn(chat, *line);
      } catch (const InputError& error) {
        status = refuse(number, error, exit_bad_input);
      } catch (const RunError& error) {
        status = refuse(number, error, exit_failed);
      }
    }
    to_the_user("\n");
    return status;
  }

  void print_warnings() {
    for (const Event& event : channel_.take_events()) {
      if (const auto* warning = std::get_if<WarningEvent>(&event))
        json_ ? print_json(event_json(event)) : print_warning(warning->message);
    }
  }

 private:
  void to_the_user(const char* text) const {
    if (at_keyboard_ && !json_) write_to(Stream::errors, text);
  }

  bool show(std::string_view text) {
    if (json_ && !text.empty()) print_json({{"event", "text"}, {"text", text}});
    if (!json_ && !text.empty()) print_result(std::string(text), "");
    line_is_open_ = line_is_open_ || (!json_ && !text.empty());
    return !ctrl_c_pressed && !stdout_has_failed();
  }

  void take_turn(Chat& chat, const std::string& line) {
    if (!is_utf8(line) || line.find('\0') != std::string::npos)
      throw InputError("The line is not UTF-8 text, and was left out. Convert the input with iconv.");
    question_.message = line;
    const ChatReply reply =
        chat.reply(history_, question_, [this](std::string_view text, std::int64_t) { return show(text); });
    if (!json_) print_line("");
    line_is_open_ = false;
    if (reply.is_continuation && !std::exchange(has_continued_, true) &&
        question_.settings.chat != Switch::off) {
      channel_.warn(
          "The model has no chat template, or its adapter was trained on documents alone, so each line is "
          "continued by itself. To chat, pass --chat on, or a --chat-template.");
    }
    if (!json_ && !reply.why_cut_short().empty()) channel_.warn(reply.why_cut_short());
    print_warnings();
    if (!json_) return;
    print_json({{"event", "reply"},
                {"text", reply.text},
                {"end", name_of(reply.end)},
                {"prompt_tokens", reply.prompt_tokens},
                {"read_tokens", reply.read_tokens},
                {"written_tokens", reply.written_tokens},
                {"reading_seconds", reply.reading_seconds},
                {"writing_seconds", reply.writing_seconds}});
  }

  // Somebody who has seen it and typed on has not failed.
  int refuse(std::int64_t number, const std::exception& error, int status) {
    if (std::exchange(line_is_open_, false)) print_line("");
    print_warnings();
    if (json_) print_json({{"event", "error"}, {"line", number}, {"message", error.what()}});
    print_error(at_keyboard_ ? error.what() : concat("line ", number, ": ", error.what()));
    return at_keyboard_ ? exit_done : status;
  }

  bool json_;
  bool at_keyboard_ = ::isatty(STDIN_FILENO) == 1;
  Channel& channel_;
  ChatQuestion question_;
  ChatHistory history_;
  bool line_is_open_ = false;
  bool has_continued_ = false;
};

}  // namespace

int chat_command(const Engine& engine, ChatArguments arguments) {
  SampleRequest& request = arguments.request;
  request.model = model_arguments(request.model);
  download_with_progress(request.model);
  Channel channel;
  ChatConsole console(arguments, channel);
  int status = exit_done;
  engine.chat(request, channel, [&](Chat& chat) { status = console.talk(chat); });
  return status;
}

}  // namespace halftune
