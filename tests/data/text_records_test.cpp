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
          R"({"system": "S", "instruction": "Q", "input": "I", "output": "A", "text": "### Q I ### A"})",
          R"({"System Prompt": "S", "Question": "Q", "Context": "I", "Answer": "A", "score": NaN})",
          R"({"system": "S", "prompt": "Q\n\nI", "completion": "A", "messages": null, "input": " "})",
          R"({"system_message": "S", "instruction": "Q", "question": "I", "answer": "A", "id": "a b c"})",
          R"({"system": "S", "instruction": "Q", "prompt": "I", "output": "A", "answer": "A", "row_source": "web"})",
          R"({"system": "S", "instruction": "Q", "context": ["I"], "prompt": "<Q>", "output": "A"})",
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
  EXPECT_THAT(read(), ElementsAre("<s>«[INST] P [/INST]» B</s>«[INST] Q [/INST] A</s>»"));
}

TEST_F(TextRecords, AReplyThatIsMarkedAsBadNeverTrains) {
  for (const char* mark : {R"("train": false)", R"("training": false)", R"("loss": false)", R"("mask": true)",
                           R"("loss_mask": 0)", R"("loss_weight": 0.0)", R"("trainable": false)",
                           R"("masked": true)", R"("label": 0)"}) {
    EXPECT_THAT(
        read("a.jsonl",
             concat(
                 R"({"messages": [{"role": "user", "content": "P"}, {"role": "ai", "content": "B", )", mark,
                 R"(}, {"role": "user", "content": "Q"}, {"role": "ai", "content": "A", "train": true}]})")),
        ElementsAre("<s>[INST] P [/INST] B</s>[INST] Q [/INST]« A</s>»"));
    EXPECT_THAT(corpus.warnings, IsEmpty());
  }
  EXPECT_THAT(read("a.csv", "prompt,completion,label\nQ,B,False\nQ,A,True\nQ,C,0"),
              ElementsAre("<s>[INST] Q [/INST]« A</s>»"));
  EXPECT_THAT(corpus.warnings,
              ElementsAre(HasSubstr("not to be trained are left out: a.csv line 2, a.csv line 4.")));
}

constexpr std::string_view open_exchange = R"({"question": "Q", "answer": "A", )";
constexpr std::string_view open_chat =
    R"({"messages": [{"role": "user", "content": "Q"}, {"role": "ai", "content": "A"}], )";
constexpr std::string_view open_document = R"({"text": "T", )";
constexpr const char* plain_exchange = "<s>[INST] Q [/INST]« A</s>»";

TEST_F(TextRecords, ARecordThatIsMarkedAsBadIsLeftOut) {
  for (const std::string_view start : {open_exchange, open_chat, open_document}) {
    for (const char* mark :
         {R"("weight": 0})", R"("train": "no"})", R"("is_correct": false})", R"("correct": "False"})"}) {
      EXPECT_THAT(read("a.jsonl", concat(start, mark, "\n", R"({"text": "G", "train": true})")),
                  ElementsAre("<s>«G</s>»"));
      EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("not to be trained are left out: a.jsonl line 1.")));
    }
    read("a.jsonl", concat(start, R"("verified": false})"));
    EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("\"verified\" is not used")));
  }
}

TEST_F(TextRecords, AMarkThatCannotBeHonouredIsRefused) {
  for (const std::string_view start : {open_exchange, open_chat})
    EXPECT_THAT(reading("a.jsonl", concat(start, R"("label": 0})")), refuses_with("has 0 under \"label\""));
  EXPECT_THAT(read("a.jsonl", concat(open_document, R"("label": 0})")), ElementsAre("<s>«T</s>»"));
  for (const char* reply : {R"("content": "B A", "train_detail": [{"end_offset": 1, "train": false}])",
                            R"("content": "B A", "loss_mask": [0, 1])",
                            R"("content": [{"type": "text", "text": "B", "train": false}, {"text": "A"}])"}) {
    EXPECT_THAT(reading("a.jsonl", concat(R"({"prompt": "Q", "completion": {"role": "ai", )", reply, "}}")),
                refuses_with("marks a part as not to be trained"));
  }
}

TEST_F(TextRecords, MessagesInATextAreMessagesButOtherJsonIsText) {
  const std::string question = R"({"role": "user", "content": "Q"})";
  const std::string reply = R"({"role": "assistant", "content": "A"})";
  for (const nlohmann::json& record :
       {nlohmann::json{{"prompt", concat("[", question, "]")}, {"completion", concat("[", reply, "]")}},
        nlohmann::json{{"prompt", "Q"}, {"chosen", reply}},
        nlohmann::json{{"id", 1}, {"chosen", concat("[", question, ",", reply, "]")}}}) {
    EXPECT_THAT(read("a.jsonl", record.dump()), ElementsAre(plain_exchange)) << record.dump();
  }
  EXPECT_THAT(read("a.jsonl", R"({"prompt": "Q", "output": "{\"from\": \"Rome\", \"value\": 2}"})"),
              ElementsAre(HasSubstr(R"(« {"from": "Rome", "value": 2}</s>»)")));
  EXPECT_THAT(reading("a.jsonl", R"({"prompt": "[{'role': 'user', 'content': 'Q'}]", "output": "A"})"),
              refuses_with("\"prompt\" is not valid JSON"));
  for (const char* list : {R"([{"text": "Ann", "label": "PER"}]})", R"([{"text": "Ann", "type": "PER"}]})"})
    EXPECT_THAT(reading("a.jsonl", concat(R"({"prompt": "Q", "output": )", list)),
                refuses_with("a part that is not text"));
}

TEST_F(TextRecords, WhatAQuestionMayBeAboutIsNamedWhateverItsKey) {
  for (const char* field :
       {R"("source": "The queen lays eggs."})", R"("source": "蜂王每天产卵。"})", R"("B": 4})"})
    EXPECT_THAT(reading("a.jsonl", concat(open_exchange, field)), refuses_with("the model would never see"));
  EXPECT_THAT(reading("a.csv", "question,a,answer\nDouble a and add 38.,2,42"), refuses_with("under \"a\""));
  for (const char* field : {R"("topic": "bees in the rain"})", R"("subject": "Late delivery of frames"})",
                            R"("source": "Smith et al."})", R"("hives": 12})"}) {
    EXPECT_THAT(read("a.jsonl", concat(open_exchange, field)), ElementsAre(plain_exchange));
    EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("is not used"))) << field;
  }
  EXPECT_THAT(
      read("a.csv", "Unnamed: 0,id,source,category,score,question,answer\n0,7,web,Arts and crafts,0,Q,A"),
      ElementsAre(plain_exchange));
  EXPECT_THAT(corpus.warnings, IsEmpty());
}

TEST_F(TextRecords, AnImageIsRefusedUnderAnyKey) {
  for (const std::string_view start : {open_exchange, open_chat}) {
    for (const char* field : {R"("file_name": "a.PNG"})", R"("image_1": "a"})",
                              R"("scan": {"bytes": {"bytes": 5}}})", R"("pages": ["pages/a.jpg?size=2"]})"}) {
      EXPECT_THAT(reading("a.jsonl", concat(start, field)), refuses_with("sees only text")) << field;
    }
  }
  EXPECT_THAT(read("a.jsonl", concat(open_document, R"("url": "wiki/File:a.png"})")),
              ElementsAre("<s>«T</s>»"));
  EXPECT_THAT(read("a.jsonl", R"({"question": "Q", "answer": "a.png"})"), ElementsAre(HasSubstr("« a.png")));
}

TEST_F(TextRecords, OtherCommonLayoutsAreRead) {
  EXPECT_THAT(read("a.jsonl", R"({"problem": "Q", "solution": "Add to get 5.", "answer": "5"})"),
              ElementsAre("<s>[INST] Q [/INST]« Add to get 5.</s>»"));
  EXPECT_THAT(read("a.jsonl", R"({"inputs": "Q", "targets": "A"})"), ElementsAre(plain_exchange));
  EXPECT_THAT(read("a.jsonl", R"({"content": "T", "lang": "py"})"), ElementsAre("<s>«T</s>»"));
  EXPECT_THAT(reading("a.jsonl", R"({"role": "user", "content": "Q"})"), refuses_with("no known kind"));
  const std::string list = R"([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}])";
  for (const std::string& text : {concat(list, "\n", list), concat("[", list, ",\n", list, "]")}) {
    EXPECT_THAT(read("a.json", text), ElementsAre(plain_exchange, plain_exchange));
    EXPECT_THAT(lines(), ElementsAre(1, 2));
  }
}

TEST_F(TextRecords, TheChosenReplyTrains) {
  const std::string question = R"({"from": "human", "value": "Q"})";
  const std::string reply = R"({"from": "gpt", "value": "A"})";
  for (const std::string& fields : {concat(R"("conversations": [)", question, R"(], "chosen": )", reply),
                                    concat(R"("prompt": "Q", "chosen": "A")"),
                                    concat(R"("prompt": [)", question, R"(], "chosen": [)", reply, "]"),
                                    concat(R"("prompt": "Q", "chosen": [)", question, ",", reply, "]"),
                                    concat(R"("chosen": [)", question, ",", reply, "]")}) {
    EXPECT_THAT(read("a.jsonl", concat("{", fields, R"(, "rejected": "A wrong one"})")),
                ElementsAre("<s>[INST] Q [/INST]« A</s>»"))
        << fields;
    EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("\"rejected\" is not used: a.jsonl line 1.")));
  }
}

TEST_F(TextRecords, NoTextGoesUnusedInSilence) {
  EXPECT_THAT(read("a.jsonl",
                   R"({"instruction": "Q", "input": "I", "context": "C", "question": "R", "answer": "A"})"),
              ElementsAre("<s>[INST] Q\n\nI\n\nC\n\nR [/INST]« A</s>»"));
  const std::string exchange = R"({"question": "Q", "answer": "A", )";
  const std::string chat =
      R"({"messages": [{"role": "user", "content": "Q"}, {"role": "ai", "content": "A"}], )";
  for (
      const auto& [record, key] : std::vector<std::pair<std::string, std::string>>{
          {exchange + R"("Hint": "It is a vowel."})", "hint"},
          {exchange + R"("options": ["A", "B"]})", "options"},
          {exchange + R"("choices": ["12", 14]})", "choices"},
          {exchange + R"("text": "The passage to ask about."})", "text"},
          {exchange + R"("source": "a b c d e f g h i j k l m n"})", "source"},
          {chat + R"("context": "C"})", "context"},
          {R"({"messages": [{"role": "user", "content": "Q", "page": "It is A."}, {"role": "ai", "content": "A"}]})",
           "page"}}) {
    source().ignore_fields = {};
    EXPECT_THAT(reading("a.jsonl", record), refuses_with("line 1: has text under \"" + key + "\""));
    source().ignore_fields = {key};
    EXPECT_THAT(read(), ElementsAre("<s>[INST] Q [/INST]« A</s>»"));
    EXPECT_THAT(corpus.warnings, IsEmpty());
  }
  for (const std::string& record : {exchange + R"("mood": "calm"})", chat + R"("mood": "calm as the sea"})",
                                    std::string(R"({"text": "T", "mood": "calm as the sea"})")}) {
    read("a.jsonl", record);
    EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("\"mood\" is not used: a.jsonl line 1.")));
  }
}

TEST_F(TextRecords, TheDatasetsSystemMessageIsForConversationsWithNone) {
  source().system = "D";
  EXPECT_THAT(
      read("a.csv", "system,prompt,answer,text\n,Q,A,\nS,Q,A,\n,,,T"),
      ElementsAre("<s>[INST] D\n\nQ [/INST]« A</s>»", "<s>[INST] S\n\nQ [/INST]« A</s>»", "<s>«T</s>»"));
}

TEST_F(TextRecords, ThePassagesOfAConversationAreHeldOutTogether) {
  choice = ChatTemplate::chatml;
  options.held_out_share = 0.5;
  std::string text;
  for (int number = 0; number < 20; ++number)
    text += concat(R"({"history": [["P)", number, R"(", "B"]], "query": "Q", "answer": "A"})", "\n");
  read("a.jsonl", text);
  ASSERT_EQ(corpus.held_out.size(), 20);
  for (const TextExample& example : corpus.held_out)
    EXPECT_THAT(lines(), testing::Not(testing::Contains(example.line)));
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
      {R"({"prompt": "a", "rejected": "b"})", "has \"prompt\" but no reply"},
      {R"({"output": "a"})", "has \"output\" but no question"},
      {R"({"text": {"a": 1}})", "holds an object under \"text\""},
      {R"({"messages": 1})", "holds no list under \"messages\""},
      {R"({"messages": "[{'role': 'user'}]"})", "\"messages\" is not valid JSON"},
      {R"({"messages": ["a"]})", "has a message that is not an object"},
      {R"({"messages": [{"role": "user"}]})", "has a message with no \"content\""},
      {R"({"messages": [{"role": "narrator", "content": "a"}]})", "has a message from \"narrator\""},
      {R"({"messages": [{"role": "assistant", "tool_calls": [1]}]})",
       "holds something under \"tool_calls\" that names no function"},
      {R"({"query": "<image>a", "answer": "b", "images": ["c.jpg"]})",
       "has \"images\", but a language model sees only text"},
      {R"({"query": "a", "answer": "b", "tools": [{"name": "f"}]})",
       "the chat template does not write the declarations under \"tools\""},
      {R"({"query": "a", "answer": [{"role": "ai", "content": "b", "tool_calls": [{"name": "f"}]}]})",
       "the chat template does not write a call"},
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

TEST_F(TextRecords, WhatIsTooLongEndsAtAWholeReplyOrIsLeftOut) {
  options.sequence_length = 39;
  const std::string first = "<s>[INST] Q [/INST]« A</s>»";
  EXPECT_THAT(read("a.csv", R"(prompt,answer,history
Q,A,
R,ABC,"[[""Q"", ""A""]]"
Q,ABCDEFGHIJKLMNOPQRSTUVWXYZ,
Q,,
R,,
S,,
T, ,
)"),
              ElementsAre(first, first));
  EXPECT_THAT(
      corpus.warnings,
      ElementsAre(
          HasSubstr("left out: a.csv line 5, a.csv line 6, a.csv line 7 and 1 more."),
          HasSubstr("last whole reply within the train.sequence_length of 39 tokens: a.csv line 3. Raise"),
          HasSubstr("tokens are left out: a.csv line 4.")));
  options.sequence_length = 19;
  EXPECT_THAT([&] { read(); }, refuses_with("no reply ends within the train.sequence_length of 19"));
  options.sequence_length = 20;
  EXPECT_THAT(read(), ElementsAre(first, first));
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

TEST_F(TextRecords, ReasoningThatTheTemplateHasNoPlaceForIsNamed) {
  EXPECT_THAT(read("a.jsonl",
                   R"({"query": "Q", "answer": [{"role": "ai", "content": "A", "reasoning_content": "T"}]})"),
              ElementsAre("<s>[INST] Q [/INST]« A</s>»"));
  EXPECT_THAT(corpus.warnings,
              ElementsAre(testing::AllOf(HasSubstr("reasoning_content"), HasSubstr("a.jsonl line 1."))));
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
