#include "tasks/text/text_chat.h"

#include <ranges>

#include "device/cuda_loading.h"
#include "device/device.h"
#include "device/out_of_memory.h"
#include "project/model_defaults.h"
#include "tasks/text/text_export.h"

namespace halftune {
namespace {

// How many of the oldest turns must go for the prompt and a reply to fit. Forgetting any means reading all
// the rest again, so it makes room for several turns.
std::size_t turns_to_forget(std::size_t turns, const std::function<std::int64_t(std::size_t)>& length_without,
                            std::int64_t max_tokens, std::int64_t limit) {
  const std::int64_t for_reply = std::min(max_tokens, limit / 4);
  if (length_without(0) + for_reply <= limit) return 0;
  const auto counts = std::views::iota(0, static_cast<int>(turns));
  return std::ranges::partition_point(
             counts, [&](int count) { return length_without(count) + for_reply > limit - limit / 4; }) -
         counts.begin();
}

// A template may write a reply's opening otherwise once another turn follows it.
std::int64_t lasting_tokens(const WriterPrompt& prompt, const TextModel& model,
                            const std::optional<ChatFormat>& format, std::span<const ChatTurn> history,
                            ChatQuestion question) {
  if (!format) return 0;
  ChatHistory longer(history.begin(), history.end());
  longer.push_back({std::exchange(question.message, "Why?"), "Yes."});
  try {
    const WriterPrompt next(model, format, longer, question);
    return std::ranges::mismatch(prompt.tokens.ids, next.tokens.ids).in1 - prompt.tokens.ids.begin();
  } catch (const InputError&) {
    return 0;
  }
}

PrecisionPlan generating_plan(const TextModel& model, const SampleRequest& request) {
  const PrecisionSettings precision =
      with_model_defaults({.precision = request.precision}, model.summary(), has_bf16(request.device))
          .precision;
  PrecisionPlan plan = model.plan_precision(precision);
  // In bf16, the weights could also stay in their file, which need not fit in memory.
  plan.compresses =
      model.stored_tensor("model.embed_tokens.weight").dtype == "BF16" &&
      (precision.floating() != Precision::bf16 || 2 * model.stored.parameters() < host_memory_bytes());
  return plan;
}

[[noreturn]] void give_up(Shortage shortage) {
  throw OutOfMemory(shortage, "Use a shorter text, or the precision int8 or nf4.");
}

}  // namespace

TextChat::TextChat(const SampleRequest& request, Channel& channel)
    : TextChat(request, request.adapter.empty() ? PeftAdapter() : read_peft_folder(request.adapter),
               channel) {}

TextChat::TextChat(const SampleRequest& request, const PeftAdapter& stored, Channel& channel)
    : channel_(channel),
      model_(request.model, request.adapter.empty() ? std::nullopt : read_model_template(stored.folder)),
      device_(choose_device(request.device)),
      adapter_(model_.adapter_from(stored, device_)),
      precision_(generating_plan(model_, request)) {
  if (const auto warning = device_warning(request.device)) channel.warn(*warning);
  for (const std::string& warning : model_.warnings()) channel.warn(warning);
  Metadata trained = request.adapter.empty() ? model_.metadata() : stored.metadata;
  chats_by_default_ = trained[examples_key] != "plain";
  if (!model_.thinking) model_.thinking = trained_thinking(trained);
  format_for({.system = request.system, .settings = request.preview});
  channel.throw_if_stopping();
  while (const auto shortage = attempt(device_, [&] { load(); })) {
    if (!offload()) throw OutOfMemory(*shortage, "Use the precision int8 or nf4, or a smaller model.");
  }
}

std::optional<ChatFormat> TextChat::format_for(const ChatQuestion& question) const {
  if (!question.system.empty() && question.settings.chat == Switch::off)
    throw InputError("A system prompt belongs to a chat. Leave it out, or ask the prompt as a question.");
  return prompt_format(model_, question.system.empty() ? question.settings.chat : Switch::on,
                       chats_by_default_);
}

void TextChat::load() {
  if (!loaded_) loaded_ = model_.load(model_.weights(precision_, device_, offloaded_));
}

bool TextChat::offload() {
  writers_.clear();
  if (device_.is_cpu() || offloaded_ == BlockSet::all()) return false;
  loaded_.reset();
  offloaded_ = BlockSet::all();
  release_spare_memory(device_);
  return true;
}

ReplyWriter& TextChat::writer_at(double strength) {
  load();
  if (strength != 0)
    std::erase_if(writers_, [&](const auto& own) { return own.first != 0 && own.first != strength; });
  return writers_.try_emplace(strength, model_, *loaded_, Pass{&adapter_, strength}).first->second;
}

std::int64_t TextChat::most_tokens(const ReplyWriter& writer) const {
  const std::int64_t context = model_.stored.config.context_length;
  const std::int64_t limit = std::min(context > 0 ? context : INT64_MAX, tokens_that_fit_);
  const std::int64_t bytes = writer.cache().bytes_for_a_token();
  if (!device_.is_cpu() || bytes == 0) return limit;
  // Linux refuses no allocation, but ends the program once its memory is full.
  const std::int64_t spare = std::max<std::int64_t>(host_memory_bytes() - resident_bytes(), 0) / 2;
  return std::min(limit, writer.cache().capacity + spare / bytes);
}

ChatReply TextChat::answer(const ChatQuestion& question, const ReplyListener& listener) {
  const WriterPrompt prompt(model_, format_for(question), {}, question);
  ChatReply reply;
  const auto write = [&] { writer_at(question.strength).write(prompt, question.settings, listener, reply); };
  while (const auto shortage = attempt(device_, write)) {
    if (!offload()) give_up(*shortage);
  }
  return reply;
}

ChatReply TextChat::reply(ChatHistory& history, const ChatQuestion& question, const ReplyListener& listener) {
  const std::optional<ChatFormat> format = format_for(question);
  const std::size_t turns = format ? history.size() : 0;
  const auto prompt_without = [&](std::size_t oldest) {
    return WriterPrompt(model_, format, std::span(history).subspan(oldest), question);
  };
  std::int64_t limit = INT64_MAX;
  std::size_t forgotten = 0;
  bool ran_short = false;
  std::string opening;
  ChatReply reply;
  const auto write = [&] {
    ReplyWriter& writer = writer_at(question.strength);
    limit = std::min(limit, most_tokens(writer));
    forgotten = turns_to_forget(
        turns, [&](std::size_t oldest) { return prompt_without(oldest).length(); },
        question.settings.max_tokens, limit);
    WriterPrompt prompt = prompt_without(forgotten);
    prompt.tokens.lasting =
        lasting_tokens(prompt, model_, format, std::span(history).subspan(forgotten), question);
    PreviewSettings settings = question.settings;
    settings.max_tokens = std::min(settings.max_tokens, limit - prompt.length());
    if (settings.max_tokens <= 0) {
      throw InputError("The message makes a prompt of ", prompt.length(),
                       " tokens, and there is room for only ", limit - 1, ". Send a shorter one.");
    }
    // The reply is shown and remembered with the mark that opens its reasoning.
    opening.clear();
    const auto with_opening = [&](std::string_view text, std::int64_t tokens) {
      if (text.empty() || opening == prompt.opened_reasoning) return listener(text, tokens);
      opening = prompt.opened_reasoning;
      return listener(concat(opening, text), tokens);
    };
    writer.write(prompt, settings, with_opening, reply);
    if (reply.end == ReplyEnd::max_tokens && settings.max_tokens < question.settings.max_tokens)
      reply.end = ReplyEnd::context;
  };
  while (const auto shortage = attempt(device_, write)) {
    const bool has_more_room = offload();
    if (has_more_room)
      channel_.warn("The GPU's memory is full, so the model's blocks are now offloaded, which is slower.");
    if (!reply.text.empty()) {
      reply.end = ReplyEnd::memory;
      if (!has_more_room) tokens_that_fit_ = reply.prompt_tokens + reply.written_tokens;
      break;
    }
    if (has_more_room) continue;
    if (!loaded_ || forgotten == turns) give_up(*shortage);
    limit = reply.prompt_tokens;
    ran_short = true;
  }
  if (ran_short) tokens_that_fit_ = limit;
  reply.text.insert(0, opening);
  if (!format || (reply.end == ReplyEnd::stopped && reply.text.empty())) return reply;
  if (forgotten > 0) {
    channel_.warn(concat(
        "The conversation has outgrown the ", limit, " tokens that ",
        limit == model_.stored.config.context_length ? "the model can read" : "fit in memory",
        ", so its oldest ", forgotten == 1 ? "turn is" : concat(forgotten, " turns are"), " forgotten."));
  }
  history.erase(history.begin(), history.begin() + static_cast<std::ptrdiff_t>(forgotten));
  history.push_back({question.message, reply.text});
  return reply;
}

}  // namespace halftune
