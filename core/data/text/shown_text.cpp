#include <algorithm>

#include "base/strings.h"
#include "data/text/corpus.h"
#include "text/unicode.h"

namespace halftune {

std::vector<PlacedMessage> place_messages(const Conversation& chat, const ChatPassage& passage,
                                          std::string_view end_of_turn,
                                          const std::vector<std::size_t>& ends) {
  const std::string_view text = std::string_view(passage.text).substr(0, ends.empty() ? 0 : ends.back());
  const auto place_of = [&](const char* byte) {
    const auto at = static_cast<std::size_t>(byte - text.data());
    const auto end = std::ranges::lower_bound(ends, at);
    return TokenPlace{static_cast<std::uint32_t>(end - ends.begin()), static_cast<std::uint32_t>(*end - at)};
  };
  std::vector<PlacedMessage> placed;
  const auto add = [&](const std::string& role, std::string_view words) {
    if (!words.empty())
      placed.push_back({role, place_of(words.data()), place_of(words.data() + words.size())});
  };

  std::vector<ByteRange> replies;
  std::ranges::merge(passage.replies, passage.other_replies, std::back_inserter(replies), {},
                     &ByteRange::begin, &ByteRange::begin);
  auto reply = replies.begin();
  std::size_t done = 0;
  const auto add_reply = [&] {
    std::string_view words = text.substr(reply->begin, reply->end - reply->begin);
    if (words.ends_with(end_of_turn)) words.remove_suffix(end_of_turn.size());
    add("assistant", trim(words));
    done = reply++->end;
  };
  const auto has_reply = [&] { return reply != replies.end() && reply->end <= text.size(); };
  for (const ChatMessage& message : chat.messages) {
    if (!has_reply()) break;
    if (message.is_reply()) {
      add_reply();
      continue;
    }
    const std::string_view words = trim(message.content);
    const std::size_t at = text.substr(0, reply->begin).find(words, done);
    if (at == std::string_view::npos) continue;
    add(message.role, text.substr(at, words.size()));
    done = at + words.size();
  }
  while (has_reply()) add_reply();
  return placed;
}

ShownText show_example(const TextExample& example, const Tokenizer& tokenizer) {
  std::string bytes;
  std::vector<bool> byte_is_trained;
  std::vector<std::size_t> ends;
  for (std::size_t at = 0; at < example.ids.size(); ++at) {
    bytes += tokenizer.bytes_of_token(example.ids[at]);
    byte_is_trained.resize(bytes.size(), example.trained[at]);
    if (!example.messages.empty()) ends.push_back(bytes.size());
  }

  // A character that several tokens share goes with the last of them.
  ShownText shown;
  shown.text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size();) {
    const Character character = first_character(std::string_view(bytes).substr(at));
    const std::size_t begin = shown.text.size();
    shown.text += utf8_of(character.code);
    at += character.size;
    if (!byte_is_trained[at - 1]) continue;
    if (shown.trained.empty() || shown.trained.back().end != begin) shown.trained.push_back({begin, begin});
    shown.trained.back().end = shown.text.size();
  }
  const auto byte_at = [&](TokenPlace place) {
    return ends[place.token] - std::min<std::size_t>(place.bytes_before_end, ends[place.token]);
  };
  for (const PlacedMessage& message : example.messages)
    shown.messages.push_back({byte_at(message.begin), byte_at(message.end)});
  return shown;
}

}  // namespace halftune
