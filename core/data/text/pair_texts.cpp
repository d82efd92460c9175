#include "data/text/pair_texts.h"

#include <algorithm>

#include "base/error.h"
#include "text/chat_reasoning.h"
#include "text/jinja/printing.h"

namespace halftune {
namespace {

const std::string& prompt_of(const TextRecord& side) { return side.chat.messages.at(side.input_of).content; }
const std::string& reply_of(const TextRecord& side) { return side.chat.messages.back().content; }

// What the template writes between a question and its reply, up to any reasoning.
std::string reply_opening(const ChatFormat& format) {
  const std::string question = "What is this question?";
  const std::string prompt = format.prompt({{{"user", question}}});
  const std::size_t asked = prompt.rfind(question);
  if (asked == std::string::npos) return "";
  const std::string opening = prompt.substr(asked + question.size());
  return std::string(trim(std::string_view(opening).substr(0, last_reasoning_start(opening))));
}

bool is_same_message(const ChatMessage& one, const ChatMessage& other) {
  return one.role == other.role && one.content == other.content && one.reasoning == other.reasoning &&
         jinja::dumped(jinja::Value(one.tool_calls)) == jinja::dumped(jinja::Value(other.tool_calls));
}

}  // namespace

bool continues_prompt(const PairRecord& pair, const std::optional<ChatFormat>& format) {
  const std::string& prompt = prompt_of(pair.sides[0]);
  const auto replies_start_with = [&](std::string_view characters) {
    return std::ranges::all_of(
        pair.sides, [&](const TextRecord& side) { return reply_of(side).find_first_of(characters) == 0; });
  };
  if (!format) return replies_start_with(" \n") || prompt.ends_with(' ') || prompt.ends_with('\n');
  const bool has_more = pair.sides[0].chat.messages.size() > 2 || !pair.sides[0].input.empty();
  const bool breaks_off = std::string_view(".?!\n").find(prompt.back()) == std::string_view::npos;
  if (breaks_off && !has_more && replies_start_with(" ")) return true;
  const std::string opening = reply_opening(*format);
  return !opening.empty() && prompt.find(opening) != std::string::npos;
}

ChatPassage plain_passage(const TextRecord& side, const Tokenizer& tokenizer) {
  const std::string& prompt = prompt_of(side);
  const auto is_in_prompt = [&](const std::string& text) {
    return prompt.find(trim(text)) != std::string::npos;
  };
  const auto before_reply = std::span(side.chat.messages).first(side.chat.messages.size() - 1);
  if (!is_in_prompt(side.input) || !side.chat.tools.empty() ||
      !std::ranges::all_of(before_reply, is_in_prompt, &ChatMessage::content)) {
    throw InputError(
        "is taken as plain text, which has no place for a system message, a history, an input or "
        "tools. Move them into the prompt, or give the pair as lists of messages.");
  }
  std::string text = prompt + reply_of(side);
  if (!trim(text).ends_with(tokenizer.ending().text)) text += tokenizer.ending().text;
  const ByteRange reply{prompt.size(), text.size()};
  return {std::move(text), {reply}};
}

bool keep_differing_replies(Conversation& chosen, Conversation& rejected) {
  for (std::vector<ChatMessage>* messages : {&chosen.messages, &rejected.messages}) {
    while (!messages->empty() && !messages->back().is_reply()) messages->pop_back();
  }
  const auto [ours, theirs] = std::ranges::mismatch(chosen.messages, rejected.messages, is_same_message);
  const bool has_ours = ours != chosen.messages.end();
  const bool has_theirs = theirs != rejected.messages.end();
  if (!has_ours && !has_theirs) return false;
  if (!has_ours || !has_theirs || !ours->is_reply() || !theirs->is_reply()) {
    throw InputError(
        R"(has conversations under "chosen" and "rejected" that do not part at a reply. Give both the )"
        "same messages before the replies that are compared.");
  }
  const auto shared = static_cast<std::size_t>(ours - chosen.messages.begin());
  for (std::size_t at = 0; at < shared; ++at)
    chosen.messages[at].trains = rejected.messages[at].trains = false;
  return true;
}

void align_scored_tokens(TextExample& chosen, TextExample& rejected) {
  const auto first_of = [](const TextExample& example) {
    return std::find(example.trained.begin(), example.trained.end(), true) - example.trained.begin();
  };
  // A reply's first letters may join the prompt's last token.
  const std::ptrdiff_t first = std::min(first_of(chosen), first_of(rejected));
  const bool share_prompt = std::ranges::mismatch(chosen.ids, rejected.ids).in1 - chosen.ids.begin() >= first;
  for (TextExample* example : {&chosen, &rejected}) {
    std::vector<bool>& trained = example->trained;
    if (share_prompt) std::fill(trained.begin() + first, trained.begin() + first_of(*example), true);
    std::fill(trained.rbegin(), std::find(trained.rbegin(), trained.rend(), true), true);
  }
}

}  // namespace halftune
