#include "text/chat_trace.h"

#include <algorithm>

#include "base/strings.h"
#include "text/jinja/characters.h"

namespace halftune {
namespace {

// Digits, which no filter changes or escapes. The part's index follows, added to first_part_number.
constexpr std::string_view part_sign = "70418293655219";
constexpr std::size_t first_part_number = 10'000'000;
constexpr std::size_t part_number_digits = 8;

TracedText without_numbers(std::string_view twin, std::size_t parts) {
  TracedText traced{.ends = std::vector<std::optional<std::size_t>>(parts)};
  for (std::size_t at = twin.find(part_sign); at != std::string_view::npos; at = twin.find(part_sign)) {
    traced.text += twin.substr(0, at);
    twin.remove_prefix(at + part_sign.size());
    const std::string_view digits = twin.substr(0, part_number_digits);
    const auto number = leading_number<std::size_t>(digits);
    if (number < first_part_number || number - first_part_number >= parts) {
      traced.text += part_sign;
      continue;
    }
    twin.remove_prefix(digits.size());
    if (auto& end = traced.ends[number - first_part_number]; !end) end = traced.text.size();
  }
  traced.text += twin;
  return traced;
}

}  // namespace

ChatTracer::ChatTracer(const ChatProgram& program, Conversation chat, std::string day)
    : program_(program), chat_(std::move(chat)), twin_(chat_), day_(std::move(day)) {
  number_names(twin_.tools, ChatPart::Kind::declaration, 0);
  for (std::size_t index = 0; index < twin_.messages.size(); ++index) number_message(index);
}

void ChatTracer::add_number(std::string& text, std::size_t at, ChatPart::Kind kind, std::size_t message) {
  std::string_view words = std::string_view(text).substr(0, at);
  // What lies between the marks of reasoning is a part of its own, which the template may cut.
  if (twin_.messages[message].is_reply()) {
    for (const std::string_view mark : {program_.reasoning.end, program_.reasoning.start}) {
      if (const std::size_t found = words.rfind(mark); found != std::string_view::npos)
        words.remove_prefix(found + mark.size());
    }
  }
  const std::size_t length = jinja::strip_start(words).size();
  text.insert(at, std::string(part_sign) + std::to_string(first_part_number + parts_.size()));
  parts_.push_back({kind, message, length});
}

void ChatTracer::number_names(jinja::List& tools, ChatPart::Kind kind, std::size_t message) {
  for (jinja::Value& tool : tools) {
    if (!function_of(tool).member("name").is(jinja::Value::Kind::text)) continue;
    std::string name = function_of(tool).member("name").text();
    add_number(name, name.size(), kind, message);
    tool = with_function_field(tool, "name", jinja::Value(std::move(name)));
  }
}

// A number goes before any closing white space, so that a template trims both texts alike.
void ChatTracer::number_message(std::size_t index) {
  ChatMessage& message = twin_.messages[index];
  std::string& content = message.content;
  const ReasoningMarks& marks = program_.reasoning;
  if (const std::size_t end = jinja::strip_end(message.reasoning).size(); end > 0)
    add_number(message.reasoning, end, ChatPart::Kind::reasoning, index);
  // A template that splits a reply at these marks may lose any of the pieces.
  for (std::size_t from = 0; message.is_reply() && content.find(marks.end, from) != std::string::npos;) {
    const std::size_t close = content.find(marks.end, from);
    const std::size_t mark = std::min(close, content.find(marks.start, from));
    const std::size_t rest = content.size() - mark - (mark == close ? marks.end : marks.start).size();
    if (const std::size_t length =
            jinja::strip_end(std::string_view(content).substr(from, mark - from)).size();
        length > 0)
      add_number(content, from + length, mark == close ? ChatPart::Kind::reasoning : ChatPart::Kind::content,
                 index);
    from = content.size() - rest;
  }
  std::string_view said = jinja::strip_end(content);
  // Templates know a tool's result in a question by how it ends.
  if (!message.is_reply() && said.ends_with('>') && said.rfind("</") > 0)
    said = jinja::strip_end(said.substr(0, said.rfind("</")));
  if (!said.empty() && !(message.is_reply() && said.ends_with(marks.end)))
    add_number(content, said.size(), ChatPart::Kind::content, index);
  number_names(message.tool_calls, ChatPart::Kind::call, index);
}

TracedText ChatTracer::trace(std::size_t count, bool as_prompt) const {
  std::string text = program_.run(chat_, count, as_prompt, day_);
  TracedText traced = without_numbers(program_.run(twin_, count, as_prompt, day_), parts_.size());
  if (traced.text == text) return traced;

  // The numbers changed what the template does. Places still hold where the two texts start or end alike.
  const std::string& twin = traced.text;
  const auto alike_until = static_cast<std::size_t>(std::ranges::mismatch(twin, text).in1 - twin.begin());
  const auto alike_from = static_cast<std::size_t>(
      twin.rend() - std::mismatch(twin.rbegin(), twin.rend(), text.rbegin(), text.rend()).first);
  for (std::optional<std::size_t>& end : traced.ends) {
    if (end && *end > alike_until)
      end = *end >= alike_from ? text.size() - (twin.size() - *end) : TracedText::somewhere;
  }
  traced.text = std::move(text);
  return traced;
}

}  // namespace halftune
