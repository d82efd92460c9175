#include <rapidcheck/gtest.h>

#include "tests/data/corpus_fixture.h"
#include "tests/support/mutation.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class TextRecords : public CorpusFixture {};

TEST_F(TextRecords, EveryFormGivesTheSameConversation) {
  for (
      const char* record : {
          R"({"system": "S", "instruction": "Q", "input": "I", "output": "A", "text": "all of it"})",
          R"({"System Prompt": "S", "Question": "Q", "Context": "I", "Answer": "A", "score": NaN})",
          R"({"system": "S", "prompt": "Q\n\nI", "completion": "A", "messages": null, "input": " "})",
          R"({"system": "S", "instruction": "", "input": "Q\n\nI", "response": "A"})",
          (R"({"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": [{"type": "text",)"
           R"( "text": "Q\n"}, {"text": "\nI"}]}, {"role": "assistant", "content": "A", "tool_calls": []}]})"),
          (R"({"system": "S", "conversations": [{"from": "Human", "value": "Q\n\nI"},)"
           R"( {"from": "gpt", "value": "A"}]})"),
          (R"({"prompt": [{"role": "developer", "content": "S"}, {"role": "user", "content": "Q\n\nI"}],)"
           R"( "completion": [{"role": "assistant", "content": "A"}]})"),
      }) {
    EXPECT_THAT(read("a.jsonl", record), ElementsAre("<s>[INST] S\n\nQ\n\nI [/INST]« A</s>»")) << record;
    EXPECT_THAT(corpus.warnings, IsEmpty());
    EXPECT_TRUE(corpus.examples[0].is_chat);
    EXPECT_EQ(corpus.examples[0].prompt, "Q\n\nI");
  }
}

TEST_F(TextRecords, AnAlpacaInputHasItsOwnHeadingInTheAlpacaTemplate) {
  choice = ChatTemplate::alpaca;
  EXPECT_THAT(
      read("a.jsonl", R"({"instruction": "Add", "input": "1 2", "output": 3})"),
      ElementsAre("<s>Below is an instruction that describes a task, paired with an input that provides "
                  "further context. Write a response that appropriately completes the request.\n\n"
                  "### Instruction:\nAdd\n\n### Input:\n1 2\n\n### Response:\n«3</s>»"));
}

TEST_F(TextRecords, EarlierTurnsTrainUnlessTheirWeightIsZero) {
  EXPECT_THAT(read("a.jsonl", R"({"history": [["P", "B"]], "instruction": "Q", "output": "A"})"),
              ElementsAre("<s>[INST] P [/INST]« B</s>»[INST] Q [/INST]« A</s>»"));
  EXPECT_THAT(
      read("a.jsonl",
           R"({"messages": [{"role": "user", "content": "P"}, {"role": "assistant", "content": "B",)"
           R"( "weight": 0}, {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]})"),
      ElementsAre("<s>[INST] P [/INST] B</s>[INST] Q [/INST]« A</s>»"));
  source().loss_on = LossScope::all;
  EXPECT_THAT(read(), ElementsAre("<s>«[INST] P [/INST] B</s>[INST] Q [/INST] A</s>»"));
}

TEST_F(TextRecords, JsonIsReadInAnyLayoutWithTrueLines) {
  const std::vector<std::pair<std::string, std::vector<std::int64_t>>> layouts = {
      {"\xEF\xBB\xBF{\"text\": \"a]\"}\r\n\r\n{}\r\n{\"text\": \"\\\"b\"}", {1, 4}},
      {R"([{"text": "a]"}, {"text": "\"b"}])", {1, 1}},
      {"\n[\n {\n  \"text\": \"a]\"\n },\n\n {\"text\": \"\\\"b\", \"x\": [{}]},\n]\n", {3, 7}},
      {"{\n\"text\": \"a]\"\n}\n{\n\"text\": \"\\\"b\"\n}", {1, 4}}};
  for (const char* name : {"a.json", "a.JSONL"}) {
    for (const auto& [text, starts] : layouts) {
      EXPECT_THAT(read(name, text), ElementsAre("<s>«a]</s>»", "<s>«\"b</s>»")) << text;
      EXPECT_EQ(lines(), starts) << text;
    }
  }
}

TEST_F(TextRecords, ACsvMayMixFormsAndKeepsWhatIsInQuotes) {
  EXPECT_THAT(
      read("a.csv",
           "My data\n\nid;Instruction;Output;text;messages\n1;\"  Q\r\nR\";A\n;;\n2;;;T\n"
           R"(3;;;;"[{""role"": ""user"", ""content"": ""P""}, {""role"": ""bot"", ""content"": ""B""}]")"),
      ElementsAre("<s>[INST]   Q\nR [/INST]« A</s>»", "<s>«T</s>»", "<s>[INST] P [/INST]« B</s>»"));
  EXPECT_THAT(lines(), ElementsAre(4, 7, 8));
  EXPECT_THAT(read("a.tsv", "prompt\tcompletion\nQ, R\tA"), ElementsAre("<s>[INST] Q, R [/INST]« A</s>»"));
}

TEST_F(TextRecords, ABadRecordIsRefusedWithItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"text": "a")", "is not valid JSON"},
      {R"("a")", "is not a JSON object"},
      {R"({"title": "a"})", "is no known kind of record, having only \"title\""},
      {R"({"prompt": "a", "chosen": "b"})", "has \"prompt\" but no reply"},
      {R"({"output": "a"})", "has \"output\" but no question"},
      {R"({"text": {"a": 1}})", "holds an object under \"text\""},
      {R"({"messages": 1})", "holds no list under \"messages\""},
      {R"({"messages": "[{'role': 'user'}]"})", "\"messages\" is not valid JSON"},
      {R"({"messages": ["a"]})", "has a message that is not an object"},
      {R"({"messages": [{"role": "user"}]})", "has a message with no \"content\""},
      {R"({"messages": [{"role": "tool", "content": "a"}]})", "has a message from \"tool\""},
      {R"({"messages": [{"role": "assistant", "tool_calls": [1]}]})", "has a tool call"},
      {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})",
       "holds a list under \"content\""},
      {R"({"messages": [{"role": "assistant", "content": "a"}]})", "the chat template refuses"},
      {R"({"query": "a", "answer": "b", "history": ["c"]})", "has a \"history\" of another form"},
      {R"({"text": )" + std::string(100'000, '['), "nests more than 64 levels"}};
  for (const auto& [record, cause] : cases) {
    EXPECT_THAT(reading("a.jsonl", "{\"text\": \"a\"}\n\n" + record + "\n{\"text\": \"a\"}"),
                refuses_with("a.jsonl, line 3: " + cause));
  }
  EXPECT_THAT(reading("a.json", "[\n{\n\"a\": NaN,\n\"text\" \"b\"}]"),
              refuses_with("line 4: is not valid JSON"));
  EXPECT_THAT(reading("a.json", "[\n{\"text\": \"a\nb\"}]"), refuses_with("line 2: is not valid JSON"));
  EXPECT_THAT(reading("a.json", "[\n{\"text\": \"a\"},"),
              refuses_with("line 2: ends before its list is closed"));
  EXPECT_THAT(reading("a.csv", "a,b\n1,2"), refuses_with(R"(line 1: has no column "text", only "a", "b")"));
  EXPECT_THAT(reading("a.csv", "prompt,answer\n\"a\nb\",c\n,d"),
              refuses_with("a.csv, line 4: has \"answer\" but"));
  EXPECT_THAT(reading("a.csv", "prompt,answer\na,b,c"), refuses_with("line 2: has 3 fields"));
}

TEST_F(TextRecords, OnlyAConversationNeedsATemplate) {
  choice.reset();
  const std::string alpaca = R"({"instruction": "Q", "output": "A"})";
  EXPECT_THAT(reading("a.jsonl", alpaca), refuses_with("has no chat template. Set model.chat_template"));
  model.write("chat_template.jinja", "unknown");
  EXPECT_THAT(read("a.jsonl", R"({"text": "a"})"), ElementsAre("<s>«a</s>»"));
  EXPECT_THAT(reading("a.jsonl", alpaca),
              testing::ThrowsMessage<InputError>(testing::StartsWith(model.path().string())));
}

TEST_F(TextRecords, WhatIsCutOrLeftOutIsSummedUp) {
  options.sequence_length = 24;
  EXPECT_THAT(read("a.csv", "prompt,answer\nQ,A\nQ,ABCDEFGHIJ\nA long question,A\nQ,\nR,\nS,\nT, \n"),
              ElementsAre("<s>[INST] Q [/INST]« A</s>»", "<s>[INST] Q [/INST]« ABCDEF»"));
  EXPECT_THAT(
      corpus.warnings,
      ElementsAre(
          HasSubstr("left out: a.csv line 5, a.csv line 6, a.csv line 7 and 1 more."),
          HasSubstr("cut at 24 tokens: a.csv line 3. Raise train.sequence_length: the longest has 34"),
          HasSubstr("no reply in their first 24 tokens are left out: a.csv line 4.")));
  options.sequence_length = 17;
  EXPECT_THAT([&] { read(); }, refuses_with("no reply starts within the train.sequence_length of 17"));
}

TEST_F(TextRecords, AnEmptyQuestionIsLeftOutToo) {
  EXPECT_THAT(
      read("a.json", R"([{"messages": [{"role": "user", "content": null}, {"role": "ai", "content": "A"}]},)"
                     R"( {"text": "a"}])"),
      ElementsAre("<s>«a</s>»"));
  EXPECT_THAT(
      corpus.warnings,
      ElementsAre(HasSubstr("empty question or an empty or missing reply, is left out: a.json line 1.")));
}

TEST_F(TextRecords, ATemplateThatSuitsBadlyGivesAWarning) {
  choice = ChatTemplate::llama3;
  read("a.csv", "system,prompt,answer\n,Q,A\nBe brief,Q,A");
  EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("the model has no token for <|eot_id|>")));
  choice.reset();
  model.write(
      "chat_template.jinja",
      "{% for m in messages if m.role != 'system' %}"
      "{{ '[INST]' + m.content + '[/INST]' if m.role == 'user' else m.content + eos_token }}{% endfor %}");
  read();
  EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("drops the system message: a.csv line 3.")));
}

RC_GTEST_FIXTURE_PROP(TextRecords, AMutatedFileIsReadOrRefusedByName, (bool as_csv)) {
  const std::string text = mutated(
      as_csv
          ? "prompt,answer,text\n\"Q\nR\",é\n,,T"
          : "[{\"text\": \"é\"},\n{\"messages\": [{\"role\": \"user\", \"content\": [{\"text\": \"Q\"}]},\n"
            "{\"from\": \"gpt\", \"value\": \"A\", \"weight\": 1}]}]");
  try {
    for (const std::string& example : read(as_csv ? "a.csv" : "a.json", text)) {
      RC_ASSERT(example.find("«") != std::string::npos);
    }
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with(source().path.string()));
  }
}

}  // namespace
}  // namespace halftune
