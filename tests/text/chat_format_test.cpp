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
    return ChatFormat::of_model(folder.path(), tokenizer, std::nullopt, stop_ids);
  }

  ChatFormat from(const std::string& source) const {
    folder.write("chat_template.jinja", source);
    return own().value();
  }

  ChatFormat chosen(ChatTemplate kind) const {
    return ChatFormat::of_model(folder.path(), tokenizer, kind, stop_ids).value();
  }

  static std::string marked(const ChatFormat& format, const std::vector<ChatMessage>& messages) {
    std::vector<std::string> texts;
    for (const ChatPassage& passage : format.render({messages}).passages)
      texts.push_back(with_ranges_marked(passage.text, passage.replies));
    return join(texts, " // ");
  }

  ScratchFolder folder;
  Tokenizer tokenizer = byte_tokenizer(folder);
  std::set<std::int64_t> stop_ids = {tokenizer.added_token("<|im_end|>").value()};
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
            "<|start_header_id|>assistant<|end_header_id|>\n\n«A</s>»");
  EXPECT_EQ(marked(chosen(ChatTemplate::mistral), chat),
            "<s>[INST] S\n\nQ [/INST]« A</s>»[INST] R [/INST]« B</s>»");
  EXPECT_EQ(marked(chosen(ChatTemplate::alpaca), chat),
            "<s>S\n\n### Instruction:\nQ\n\n### Response:\n«A</s>»\n\n### Instruction:\nR\n\n### "
            "Response:\n«B</s>»");
  tokenizer = byte_tokenizer(folder, /*opens=*/false);
  EXPECT_EQ(
      chosen(ChatTemplate::alpaca).prompt({{chat[1]}}),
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
  EXPECT_THAT(own()->prompt({{chat[1]}}), testing::StartsWith("<pad><|im_start|>user"));
  nlohmann::json listed = {{"chat_template",
                            {{{"name", "tool_use"}, {"template", named("tools")}},
                             {{"name", "default"}, {"template", named("listed")}}}}};
  folder.write("tokenizer_config.json", listed.dump());
  EXPECT_EQ(own()->source(), named("listed"));
  const Conversation with_tools{.messages = {chat[1]}, .tools = {jinja::Value(jinja::Entries())}};
  EXPECT_THAT(own()->prompt(with_tools), testing::StartsWith("tools<|im_start|>"));
  listed["chat_template"].erase(1);
  folder.write("tokenizer_config.json", listed.dump());
  EXPECT_THAT([&] { own(); }, refuses_with("no chat template named \"default\". Set model.chat_template"));
  EXPECT_EQ(from(named("file")).source(), named("file"));
  folder.write("additional_chat_templates/tool_use.jinja", named("beside"));
  EXPECT_THAT(own()->prompt(with_tools), testing::StartsWith("beside<|im_start|>"));
}

TEST_F(ChatFormats, ATemplateThatCannotBeRunAsksForAChoice) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{{ messages[0].content }}", "does not write a question and its reply"},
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
    EXPECT_EQ(chosen(ChatTemplate::llama2).resembles(), ChatTemplate::llama2);
  }
}

TEST_F(ChatFormats, AReplyStartsWhereThePromptEnds) {
  EXPECT_EQ(marked(from(chatml_source("<|im_start|>assistant\n<think>")),
                   {chat[2], {"assistant", "<think>Hm</think>B"}}),
            "<|im_start|>assistant\n«A<|im_end|>»<|im_start|>assistant\n<think>«Hm</think>B<|im_end|>»");
  EXPECT_EQ(marked(from(chatml_source("") + "<|im_start|>assistant\n\n"), {chat[1], chat[2]}),
            "<|im_start|>user\nQ<|im_end|><|im_start|>assistant\n«A<|im_end|>»<|im_start|>assistant\n");
  // The question is rewritten, so only the prompt shows where it ends.
  EXPECT_EQ(
      marked(from(chatml_source("assistant:", "{{ m.role }}:{{ m.content | length }}{{ m.content }}</s>")),
             {chat[1], chat[2]}),
      "user:1Q</s>assistant:«1A</s>»");
}

TEST_F(ChatFormats, EveryReplyEndsInATokenAtWhichTheModelStops) {
  chat.erase(chat.begin());
  EXPECT_EQ(marked(from(chatml_source("assistant:", "{{ m.role }}:{{ m.content }} ")), chat),
            "user:Q assistant:«A</s>» // user:Q assistant:A user:R assistant:«B</s>»");
  EXPECT_EQ(
      marked(from(chatml_source("<a>", "{{ '<|im_end|>' if m.role == 'user' else '<a>' }}{{ m.content }}")),
             chat),
      "<|im_end|>Q<a>«A<|im_end|>»R<a>«B<|im_end|>»");
  EXPECT_EQ(marked(from(chatml_source("<a>",
                                      "<{{ m.role[0] }}>{{ m.content }}{{ '</s>' if loop.last and "
                                      "m.role != 'user' else '<end>' }}")),
                   chat),
            "<u>Q<end><a>«A<end>»<u>R<end><a>«B</s>»");
  stop_ids.clear();
  EXPECT_EQ(marked(from(chatml_source("a:", "{{ m.role[0] }}:{{ m.content }}<|im_end|>")), chat),
            "u:Q<|im_end|>a:«A</s>» // u:Q<|im_end|>a:A<|im_end|>u:R<|im_end|>a:«B</s>»");
}

TEST_F(ChatFormats, TheSystemMessageReachesTheModel) {
  const auto with_question = [&](const std::string& question) {
    return from("{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[" + question +
                "]{% else %}{{ m.content }}</s>{% endif %}{% endfor %}");
  };
  EXPECT_EQ(
      marked(
          with_question(
              "{{ messages[0].content ~ ' ' if loop.last and messages[0].role == 'system' }}{{ m.content }}"),
          chat),
      "[S Q]«A</s>» // [Q]A</s>[S R]«B</s>»");
  const ChatFormat deaf = with_question("{{ m.content }}");
  EXPECT_EQ(marked(deaf, chat), "[S\n\nQ]«A</s>»[R]«B</s>»");
  EXPECT_EQ(deaf.prompt({{chat[0], chat[1]}}), "[S\n\nQ]");
}

TEST_F(ChatFormats, ASystemMessageThatTheTemplateRefusesOpensTheNextQuestion) {
  const auto raising = [&](const std::string& condition) {
    return from(chatml_source("a:", "{{ raise_exception('No') if m.role == 'system' and " + condition +
                                        " }}{{ m.role[0] }}:{{ m.content }}</s>"));
  };
  chat.insert(chat.begin() + 3, {"system", "T"});
  EXPECT_EQ(marked(raising("true"), chat), "u:S\n\nQ</s>a:«A</s>»u:T\n\nR</s>a:«B</s>»");
  EXPECT_EQ(marked(raising("not loop.first"), chat), "s:S</s>u:Q</s>a:«A</s>»u:T\n\nR</s>a:«B</s>»");
  EXPECT_EQ(raising("true").prompt({{chat[0], chat[1]}}), "u:S\n\nQ</s>a:");
  EXPECT_THAT([&] { marked(raising("true"), {chat[1], chat[0], chat[2]}); }, refuses_with("saying \"No\""));
}

TEST_F(ChatFormats, EachReplyTrainsWithItsReasoning) {
  const std::vector<ChatMessage> thinking = {
      chat[1], {"assistant", "<think>T</think>A"}, chat[3], {"assistant", "<think>U</think>B"}};
  EXPECT_EQ(
      marked(
          from(chatml_source(
              "a:", "{{ m.role[0] }}:{{ m.content if loop.last else m.content.split('</think>')[-1] }}</s>")),
          thinking),
      "u:Q</s>a:«<think>T</think>A</s>» // u:Q</s>a:A</s>u:R</s>a:«<think>U</think>B</s>»");
  const ChatFormat always_cuts =
      from(chatml_source("a:<think>", "{{ m.role[0] }}:{{ m.content.split('</think>')[-1] }}</s>"));
  EXPECT_EQ(marked(always_cuts, thinking),
            "u:Q</s>a:<think>«T</think>A</s>» // u:Q</s>a:A</s>u:R</s>a:<think>«U</think>B</s>»");
  EXPECT_EQ(marked(always_cuts, {chat[1], {"assistant", "A", "T"}}),
            "u:Q</s>a:<think>«T\n</think>\n\nA</s>»");
  const ChatFormat field_only = from(chatml_source("a:",
                                                   "{{ m.role[0] }}:{% if m.role != 'user' %}<think>{{ "
                                                   "m.thinking }}</think>{% endif %}{{ m.content }}</s>"));
  EXPECT_EQ(marked(field_only, {thinking[0], thinking[1]}), "u:Q</s>a:«<think>T</think>A</s>»");
}

TEST_F(ChatFormats, AConversationThatTheTemplateCannotExpressIsRefused) {
  const ChatFormat lenient = from(chatml_source("",
                                                "{{ '[INST]' + m.content + '[/INST]' if m.role == 'user' "
                                                "else m.content + eos_token if m.role == 'assistant' }}"));
  EXPECT_EQ(marked(lenient, {chat[1], chat[3], chat[4]}), "[INST]Q[/INST][INST]R[/INST]«B</s>»");
  const std::vector<ChatMessage> with_result = {chat[1], {"tool", "4"}, chat[4]};
  EXPECT_THAT([&] { lenient.render({with_result}); }, refuses_with("does not write a message from \"tool\""));
  EXPECT_THAT([&] { chosen(ChatTemplate::llama2).render({with_result}); }, refuses_with("must take turns"));
  EXPECT_THAT([&] { lenient.prompt({}); }, refuses_with("has no message"));
}

}  // namespace
}  // namespace halftune
