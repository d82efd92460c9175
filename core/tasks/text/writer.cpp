#include <algorithm>

#include "tasks/text/text_model.h"
#include "text/unicode.h"

namespace halftune {
namespace {

std::vector<TokenId> prompt_ids(const Writer& writer, const std::string& prompt) {
  const Tokenizer& tokenizer = writer.model.tokenizer;
  std::vector<TokenId> ids;
  if (writer.format) {
    std::vector<ChatMessage> messages = {{"user", prompt}};
    if (!writer.system.empty()) messages.insert(messages.begin(), {"system", writer.system});
    ids = tokenizer.encode(writer.format->prompt({.messages = messages})).ids;
  } else {
    ids = tokenizer.opening();
    std::ranges::copy(tokenizer.encode(prompt).ids, std::back_inserter(ids));
  }
  // To a model, a new text is what follows the end of another.
  if (ids.empty() && tokenizer.ending().id) ids = {*tokenizer.ending().id};
  if (ids.empty() || std::ranges::max(ids) >= writer.model.stored.config.vocabulary) {
    throw InputError("The prompt \"", prompt,
                     "\" is empty, or holds a token that the model has no embedding ", "for. Use another.");
  }
  return ids;
}

}  // namespace

std::optional<ChatFormat> prompt_format(const TextModel& model, Switch chat, bool chat_by_default) {
  if (chat == Switch::off || (chat == Switch::automatic && !chat_by_default)) return std::nullopt;
  try {
    auto format = model.chat_format();
    if (format || chat == Switch::automatic) return format;
    throw InputError(model.name.string(), ": has no chat template to ask a question in. ",
                     choose_a_template());
  } catch (const InputError& error) {
    throw InputError(error.what(),
                     " With preview.chat or --chat off, the model goes on with the prompt instead.");
  }
}

std::string Writer::write(const std::string& prompt, const Pass& pass, Channel& channel) const {
  const std::vector<TokenId> ids = prompt_ids(*this, prompt);
  const std::set<std::int64_t> stops = model.stop_ids();
  // A chosen template's marker may be several ordinary tokens to this model.
  const std::string marker = format ? format->end_of_turn() : "";
  std::string bytes;
  std::int64_t count = 0;
  const auto take = [&](std::int64_t id) {
    channel.throw_if_stopping();
    channel.report(ProgressEvent{"writing", ++count, settings.max_tokens});
    if (stops.contains(id)) return false;
    bytes += model.tokenizer.bytes_of_token(static_cast<TokenId>(id));
    const std::size_t end = marker.empty() ? std::string::npos : bytes.find(marker);
    if (end != std::string::npos) bytes.resize(end);
    return end == std::string::npos;
  };
  generate(loaded, pass, {ids.begin(), ids.end()},
           {settings.max_tokens, settings.temperature, settings.top_p,
            static_cast<std::uint64_t>(settings.seed), model.tokenizer.size()},
           take);
  return repaired_utf8(format ? trim(bytes) : bytes);
}

}  // namespace halftune
