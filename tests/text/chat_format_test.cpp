#include "text/chat_format.h"

#include "tests/support/byte_tokenizer.h"

// Agreement with transformers is tested in tests/reference/test_chats.py.
namespace halftune {
namespace {

// ChatML, with `turn` for each message `m`.
std::string chatml_source(const std::string& prompt = "<|im_start|>assistant\n",
                          const std::string& turn = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>") {
  return concat("{% for m in messages %}", turn, "{% endfor %}{% if add_generation_prompt %}", prompt,
                "{% endif %}");
}

class ChatFormats : public testing::Test {
 protected:
  std::optional<ChatFormat> own() const {
    return ChatFormat::of_model(folder.path(), tokenizer, std::nullopt);
  }

  ChatFormat from(const std::string& source) const {
    folder.write("chat_template.jinja", source);
    return own().value();
  }

  ChatFormat chosen(ChatTemplate kind) const {
    return ChatFormat::of_model(folder.path(), tokenizer, kind).value();
  }

  static std::string marked(const ChatFormat& format, const std::vector<ChatMessage>& messages) {
    const RenderedChat rendered = format.render(messages);
    return with_ranges_marked(rendered.text, rendered.replies);
  }

  ScratchFolder folder;
  Tokenizer tokenizer = byte_tokenizer(folder);
  std::vector<ChatMessage> chat = {
      {"system", "S"}, {"user", "Q"}, {"assistant", "A"}, {"user", "R"}, {"assistant", "B"}};
};

TEST_F(ChatFormats, EachChoiceWritesItsKnownForm) {
  EXPECT_EQ(marked(chosen(ChatTemplate::chatml), chat),
            "<s><|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n«A<|"
            "im_end|>»\n"
            "<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n«B<|im_end|>»\n");
  EXPECT_EQ(marked(chosen(ChatTemplate::llama2), chat),
            "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST]« A </s>»<s>[INST] R [/INST]« B </s>»");
  EXPECT_EQ(marked(chosen(ChatTemplate::llama3), {chat[1], chat[2]}),
            "<s><|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n«A<|eot_id|>»");
  EXPECT_EQ(marked(chosen(ChatTemplate::mistral), chat),
            "<s>[INST] S\n\nQ [/INST]« A</s>»[INST] R [/INST]« B</s>»");
  EXPECT_EQ(marked(chosen(ChatTemplate::alpaca), chat),
            "<s>S\n\n### Instruction:\nQ\n\n### Response:\n«A</s>»\n\n### Instruction:\nR\n\n### "
            "Response:\n«B</s>»");
  tokenizer = byte_tokenizer(folder, /*opens=*/false);
  EXPECT_EQ(
      chosen(ChatTemplate::alpaca).prompt({chat[1]}),
      "Below is an instruction that describes a task. Write a response that appropriately completes the "
      "request.\n\n### Instruction:\nQ\n\n### Response:\n");
}

TEST_F(ChatFormats, TheTemplateIsFoundWhereverTransformersKeepsIt) {
  EXPECT_FALSE(own());
  const auto named = [](const char* name) { return name + chatml_source(); };
  folder.write("chat_template.json", nlohmann::json{{"chat_template", named("json")}}.dump());
  EXPECT_EQ(own()->source(), named("json"));
  folder.write("tokenizer_config.json", nlohmann::json{{"chat_template", named("{{ pad_token }}")},
                                                       {"pad_token", {{"content", "<pad>"}}}}
                                            .dump());
  EXPECT_THAT(own()->prompt({chat[1]}), testing::StartsWith("<pad><|im_start|>user"));
  nlohmann::json listed = {{"chat_template",
                            {{{"name", "tool_use"}, {"template", named("tools")}},
                             {{"name", "default"}, {"template", named("listed")}}}}};
  folder.write("tokenizer_config.json", listed.dump());
  EXPECT_EQ(own()->source(), named("listed"));
  listed["chat_template"].erase(1);
  folder.write("tokenizer_config.json", listed.dump());
  EXPECT_THAT([&] { own(); }, refuses_with("no chat template named \"default\". Set model.chat_template"));
  EXPECT_EQ(from(named("file")).source(), named("file"));
}

TEST_F(ChatFormats, ATemplateThatIsNotUnderstoodAsksForAChoice) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {chatml_source("<|assistant|>", "<|{{ m.role }}|>{{ m.content }}</s>"), "is of no known kind"},
      {chatml_source(""), "writes no prompt for a reply"},
      {chatml_source("", "<|im_start|>{{ m.role }}\n{{ m.content }}\n\n"), "ends a reply with no token"},
      {chatml_source("<|im_start|>assistant\n",
                     "<|im_start|>{{ m.role }}\n{{ m.content }}{{ '<|im_end|>' if not loop.last }}"),
       "does not end every reply with <|im_end|>"},
      {"{{ raise_exception('No') }}", "refuses a plain conversation, saying \"No\""},
      {"{% if %}", "has an unexpected"},
      {std::string((1U << 20U) + 1, 'a'), "has more than 1.0 MiB"}};
  for (const auto& [source, cause] : cases) {
    folder.write("chat_template.jinja", source);
    EXPECT_THAT([&] { own(); },
                testing::ThrowsMessage<InputError>(testing::AllOf(
                    testing::HasSubstr("chat_template.jinja: "), testing::HasSubstr(cause),
                    testing::EndsWith("Set model.chat_template to one of chatml, llama2, llama3, mistral, "
                                      "alpaca, or pass one as --chat-template."))));
    EXPECT_EQ(chosen(ChatTemplate::llama2).kind(), ChatTemplate::llama2);
  }
}

TEST_F(ChatFormats, AReplyStartsWhereThePromptEnds) {
  EXPECT_EQ(marked(from(chatml_source("<|im_start|>assistant\n<think>")),
                   {chat[2], {"assistant", "<think>Hm</think>B"}}),
            "<|im_start|>assistant\n«A<|im_end|>»<|im_start|>assistant\n<think>«Hm</think>B<|im_end|>»");
  EXPECT_EQ(marked(from(chatml_source("") + "<|im_start|>assistant\n\n"), {chat[2]}),
            "<|im_start|>assistant\n«A<|im_end|>»<|im_start|>assistant\n");
}

TEST_F(ChatFormats, AConversationThatTheTemplateCannotExpressIsRefused) {
  const ChatFormat lenient = from(chatml_source(
      "", "{{ '[INST]' + m.content + '[/INST]' if m.role == 'user' else m.content + eos_token }}"));
  EXPECT_EQ(marked(lenient, {chat[1], chat[3], chat[4]}), "[INST]Q[/INST][INST]R[/INST]«B</s>»");
  const std::vector<ChatMessage> two_replies = {chat[1], chat[2], chat[4]};
  EXPECT_THAT([&] { lenient.render(two_replies); }, refuses_with("does not mark every reply"));
  EXPECT_THAT([&] { chosen(ChatTemplate::llama2).render(two_replies); }, refuses_with("must take turns"));
  EXPECT_THAT([&] { lenient.prompt({}); }, refuses_with("has no message"));
}

}  // namespace
}  // namespace halftune
