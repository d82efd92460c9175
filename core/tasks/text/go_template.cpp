#include "tasks/text/go_template.h"

#include <iomanip>

#include "text/chat_reasoning.h"

namespace halftune {
namespace {

constexpr std::string_view system_mark = "HalftuneSystem";

// What a format writes around the messages. Any of these may hold the system message.
struct ChatFrame {
  std::string opening;
  std::string opening_of_only_question;
  std::string before_reply;
  std::string before_question;
  std::string before_last_question;
  std::string closing;

  std::string between(std::size_t next, std::size_t count) const {
    if (next == count) return closing;
    if (next == 0) return count == 1 ? opening_of_only_question : opening;
    if (next % 2 == 1) return before_reply;
    return next + 1 == count ? before_last_question : before_question;
  }
};

struct FrameProbe {
  const ChatFormat& format;
  std::string_view added_token;
  std::string system;
  std::optional<bool> thinking;

  // The texts around so many questions and replies. Throws InputError unless each is written, in its turn.
  std::vector<std::string> gaps(std::size_t count) const {
    const auto mark = [](std::size_t index) { return concat("HalftuneMessage", index); };
    Conversation chat;
    if (!system.empty()) chat.messages.push_back({"system", system});
    for (std::size_t index = 0; index < count; ++index)
      chat.messages.push_back({index % 2 == 0 ? "user" : "assistant", mark(index)});
    if (thinking) chat.variables.emplace_back("enable_thinking", jinja::Value::boolean(*thinking));
    std::string rest = format.prompt(chat);
    if (rest.starts_with(added_token)) rest.erase(0, added_token.size());
    std::vector<std::string> found;
    for (std::size_t index = 0; index < count; ++index) {
      const std::size_t place = rest.find(mark(index));
      if (place == std::string::npos) throw InputError("a message is changed or left out");
      found.push_back(rest.substr(0, place));
      rest.erase(0, place + mark(index).size());
    }
    found.push_back(rest);
    return found;
  }

  // Throws InputError unless conversations of other lengths keep to it.
  ChatFrame frame() const {
    const std::vector<std::string> five = gaps(5);
    ChatFrame found{five[0], gaps(1)[0], five[1], five[2], five[4], five[5]};
    for (const std::size_t count : {1U, 3U, 5U, 7U}) {
      for (std::size_t next = 0; const std::string& gap : gaps(count)) {
        if (gap != found.between(next++, count)) throw InputError("turns are not all written alike");
      }
    }
    if (system == system_mark && join(five, "").find(system_mark) == std::string::npos)
      throw InputError("the system message is changed");
    return found;
  }
};

// As a string constant, in which nothing can be taken for an action or for the end of a Modelfile's value.
std::string go_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '\n') {
      escaped += R"(\n)";
    } else if (byte < ' ' || byte > '~' || letter == '"' || letter == '\\') {
      escaped += concat(R"(\x)", std::hex, std::setfill('0'), std::setw(2), unsigned{byte});
    } else {
      escaped += letter;
    }
  }
  return replace_all(R"({{ ")" + replace_all(escaped, system_mark, R"(" }}{{ $.System }}{{ ")") + R"(" }})",
                     R"({{ "" }})", "");
}

std::string go_choice(std::string_view condition, const std::string& then, const std::string& otherwise) {
  return then == otherwise ? then
                           : concat("{{ if ", condition, " }}", then, "{{ else }}", otherwise, "{{ end }}");
}

}  // namespace

std::optional<std::string> go_template(const ChatFormat& format, const GoTemplateOptions& options) {
  const bool reasons = format.mentions(reasoning_end);
  std::map<std::pair<bool, bool>, ChatFrame> frames;  // by whether there is a system message, and thinking
  try {
    for (const bool system : {false, true}) {
      for (const bool thinking : {false, true}) {
        const FrameProbe probe{format, options.added_token,
                               system ? std::string(system_mark) : options.default_system,
                               reasons ? std::optional(thinking) : std::nullopt};
        frames[{system, thinking}] = probe.frame();
      }
    }
  } catch (const InputError&) {
    return std::nullopt;
  }
  const auto text = [&](std::string ChatFrame::* part) {
    const auto by_thinking = [&](bool system) {
      return go_choice("$.Think", go_text(frames[{system, true}].*part),
                       go_text(frames[{system, false}].*part));
    };
    return go_choice("$.System", by_thinking(true), by_thinking(false));
  };
  // Ollama learns from this how the model marks its reasoning.
  const std::string reasoning = concat("{{ if and $last .Thinking }}", think_marks.start, "{{ .Thinking }}",
                                       think_marks.end, "{{ end }}");
  return concat(
      R"({{- $previous := "" }}
{{- range $index, $message := .Messages }}
{{- $last := eq (len (slice $.Messages $index)) 1 }}
{{- if ne .Role "system" }}
{{- if not $previous }})",
      go_choice("$last", text(&ChatFrame::opening_of_only_question), text(&ChatFrame::opening)),
      R"({{ end }}
{{- if eq .Role "assistant" }})",
      text(&ChatFrame::before_reply), reasons ? reasoning : "", R"(
{{- else if eq $previous "assistant" }})",
      go_choice("$last", text(&ChatFrame::before_last_question), text(&ChatFrame::before_question)),
      R"({{ end }}
{{- .Content }}{{ $previous = .Role }}
{{- end }}
{{- end }}
{{- if ne $previous "assistant" }})",
      text(&ChatFrame::closing), "{{ end }}");
}

}  // namespace halftune
