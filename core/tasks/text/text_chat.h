#pragma once

#include <map>

#include "tasks/text/writer.h"

namespace halftune {

// A language model and its adapter, loaded to be talked to.
class TextChat final : public Chat {
 public:
  // The request's prompt and output file are unused. Warnings go to the channel.
  TextChat(const SampleRequest& request, Channel& channel);

  ChatReply reply(ChatHistory& history, const ChatQuestion& question, const ReplyListener& listener) override;

  // To a question by itself, of any length. The listener may hear the reply's beginning twice.
  ChatReply answer(const ChatQuestion& question, const ReplyListener& listener);

 private:
  TextChat(const SampleRequest& request, const PeftAdapter& stored, Channel& channel);

  std::optional<ChatFormat> format_for(const ChatQuestion& question) const;
  void load();
  // False if the model cannot make more room.
  bool offload();
  ReplyWriter& writer_at(double strength);
  std::int64_t most_tokens(const ReplyWriter& writer) const;

  Channel& channel_;
  TextModel model_;
  at::Device device_;
  Adapter adapter_;
  bool chats_by_default_ = true;
  PrecisionPlan precision_;
  BlockSet offloaded_;
  std::unique_ptr<LanguageModel> loaded_;
  // By strength: the base model's, and the latest other.
  std::map<double, ReplyWriter> writers_;
  std::int64_t tokens_that_fit_ = INT64_MAX;  // in memory, as far as a shortage has shown
};

}  // namespace halftune
