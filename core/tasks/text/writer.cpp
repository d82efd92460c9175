#include "tasks/text/writer.h"

#include <algorithm>
#include <chrono>

#include "text/chat_reasoning.h"
#include "text/reply_stream.h"

namespace halftune {
namespace {

std::string chat_prompt(const ChatFormat& format, std::span<const ChatTurn> history,
                        const std::string& system, const std::string& message) {
  std::vector<ChatMessage> messages;
  if (!system.empty()) messages.push_back({"system", system});
  for (const ChatTurn& turn : history) {
    messages.push_back({"user", turn.message});
    messages.push_back({"assistant", turn.reply});
  }
  messages.push_back({"user", message});
  return format.prompt({.messages = messages});
}

bool has_dynamic_rope(const LanguageConfig& config, std::int64_t length) {
  return std::ranges::any_of(config.blocks, [&](const BlockConfig& block) {
    const AttentionConfig* attention = block.attention();
    return attention != nullptr && attention->rope.kind == RopeKind::dynamic &&
           static_cast<double>(length) > attention->rope.original_length;
  });
}

}  // namespace

WriterPrompt::WriterPrompt(const TextModel& model, const std::optional<ChatFormat>& format,
                           std::span<const ChatTurn> history, const ChatQuestion& question)
    : is_chat(format.has_value()) {
  const Tokenizer& tokenizer = model.tokenizer;
  std::vector<std::int64_t>& ids = tokens.ids;
  std::string text = question.message;
  if (format) {
    text = chat_prompt(*format, history, question.system, question.message);
    end_of_turn = format->end_of_turn();
    opened_reasoning = reasoning_opened_by(text);
  } else {
    std::ranges::copy(tokenizer.opening(), std::back_inserter(ids));
  }
  std::ranges::copy(tokenizer.encode(text).ids, std::back_inserter(ids));
  // To a model, a new text is what follows the end of another.
  if (ids.empty() && tokenizer.ending().id) ids = {*tokenizer.ending().id};
  if (ids.empty() || std::ranges::max(ids) >= model.stored.config.vocabulary) {
    throw InputError("The prompt \"", question.message,
                     "\" is empty, or holds a token that the model has no embedding for. Use another.");
  }
  tokens.must_be_read_whole = has_dynamic_rope(model.stored.config, length());
}

void ReplyWriter::write(const WriterPrompt& prompt, const PreviewSettings& settings,
                        const ReplyListener& listener, ChatReply& reply) {
  reply = {.end = ReplyEnd::max_tokens, .is_continuation = !prompt.is_chat, .prompt_tokens = prompt.length()};
  const std::set<std::int64_t> stops = model_.stop_ids();
  // A chosen template's marker may be several ordinary tokens to this model.
  ReplyStream stream(prompt.end_of_turn, /*trims=*/prompt.is_chat);
  const auto tell = [&](const std::string& text) {
    reply.text += text;
    if (!listener(text, reply.written_tokens) && reply.end == ReplyEnd::max_tokens)
      reply.end = ReplyEnd::stopped;
    return reply.end == ReplyEnd::max_tokens;
  };
  const auto reading = [&](std::int64_t unread) {
    reply.read_tokens = std::max(reply.read_tokens, unread);
    return tell("");
  };
  const auto start = std::chrono::steady_clock::now();
  const auto take = [&](std::int64_t id) {
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (++reply.written_tokens == 1) reply.reading_seconds = seconds;
    reply.writing_seconds = seconds - reply.reading_seconds;
    const bool is_stop = stops.contains(id);
    const std::string text =
        is_stop ? "" : stream.add(model_.tokenizer.bytes_of_token(static_cast<TokenId>(id)));
    if (is_stop || stream.met_marker()) reply.end = ReplyEnd::finished;
    return tell(text);
  };
  generator_.generate(prompt.tokens,
                      {settings.max_tokens, settings.temperature, settings.top_p,
                       static_cast<std::uint64_t>(settings.seed), model_.tokenizer.size()},
                      take, reading);
  // What a stop has cut in two is left out.
  if (const std::string rest = stream.finish(); !rest.empty() && reply.end != ReplyEnd::stopped) {
    reply.text += rest;
    listener(rest, reply.written_tokens);
  }
}

ReplyListener progress_listener(Channel& channel, std::int64_t max_tokens) {
  return [&channel, max_tokens](std::string_view /*text*/, std::int64_t tokens) {
    channel.throw_if_stopping();
    if (tokens > 0) channel.report(ProgressEvent{"writing", tokens, max_tokens});
    return true;
  };
}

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
  ChatReply reply;
  ReplyWriter(model, loaded, pass)
      .write({model, format, {}, {prompt, system}}, settings, progress_listener(channel, settings.max_tokens),
             reply);
  return reply.text;
}

}  // namespace halftune
