#include <rapidcheck/gtest.h>

#include <numeric>
#include <set>

#include "base/seeds.h"
#include "tests/data/corpus_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Chunks : public CorpusFixture {};
class TextFolders : public CorpusFixture {};

class HeldOutText : public CorpusFixture {
 protected:
  std::vector<std::string> held_out_of(int records, int copies = 1) {
    std::string text = "prompt,answer\n";
    for (int number = 0; number < records * copies; ++number) text += concat("Q", number % records, ",A\n");
    training = read("a.csv", text);
    return shown(corpus.held_out);
  }

  std::vector<std::string> training;
};

TEST_F(Chunks, TheOpeningThePrefixAndTheEndCountTowardsTheLength) {
  options.sequence_length = 8;
  source().prefix = "P:";
  source().overlap = 2;
  for (const LossScope scope : {LossScope::replies, LossScope::all}) {
    source().loss_on = scope;
    EXPECT_THAT(read("a.txt", "a\r\nb\r\ncdefgh"),
                ElementsAre("<s>P:«a\nb\nc»", "<s>P:\nc«def»", "<s>P:ef«gh</s>»"));
  }
  EXPECT_THAT(lines(), ElementsAre(1, 2, 3));
  source().end_of_text = false;
  EXPECT_EQ(read().back(), "<s>P:ef«gh»");
}

TEST_F(Chunks, TheRealEndOfTextKeepsItsLabelWhenItIsAlsoThePadding) {
  byte_tokenizer(model, /*opens=*/false);
  model.write("tokenizer_config.json",
              R"({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "pad_token": "</s>"})");
  tokenizer = Tokenizer(model.path());
  options.sequence_length = 4;
  EXPECT_THAT(read("a.txt", "abcdefgh"), ElementsAre("a«bcd»", "e«fgh»", "gh«</s>»"));
  options.sequence_length = 30;
  EXPECT_THAT(read("a.csv", "prompt,answer\nQ,A"), ElementsAre("[INST] Q [/INST]« A</s>»"));
}

TEST_F(Chunks, TokensThatADocumentSpellsOutAreNotDoubled) {
  EXPECT_THAT(read("a.txt", "<s>a</s>"), ElementsAre("<s>«a</s>»"));
}

TEST_F(Chunks, TextIsKeptAsWrittenButForStrayZeros) {
  EXPECT_THAT(read("a.txt", concat(" e\u0301\u00A0", '\0', "\x1B[0m \n\n\x1A")),
              ElementsAre("<s>« e\u0301\u00A0\x1B[0m \n\n</s>»"));
}

TEST_F(Chunks, ACharacterIsCutOnlyWhereItCannotFit) {
  options.sequence_length = 8;
  source().overlap = 4;
  EXPECT_THAT(read("a.md", "猫犬鳥魚"), ElementsAre("<s>«猫犬»", "<s>犬«鳥»", "<s>鳥«魚</s>»"));
  options.sequence_length = 3;
  source().overlap = 0;
  EXPECT_THAT(read("a.md", "猫"), ElementsAre("<s>«\uFFFD»", "<s>«\uFFFD</s>»"));
}

TEST_F(Chunks, ThePromptIsTheFirstWords) {
  source().prefix = "Log: ";
  read("a.txt", "\nThe keeper climbs the stairs each night.");
  EXPECT_EQ(corpus.examples[0].prompt, "Log: The keeper climbs");
}

TEST_F(Chunks, SettingsThatLeaveNoRoomAreNamed) {
  options.sequence_length = 8;
  source().overlap = 7;
  EXPECT_THAT(reading("a.jsonl", R"({"text": "a"})"),
              testing::ThrowsMessage<InputError>(testing::StartsWith(
                  "dataset.overlap: 7 leaves no room for new text in a train.sequence_length of 8.")));
  source().prefix = "123456";
  EXPECT_THAT(
      reading("a.txt", "a"),
      refuses_with("dataset.prefix: has 6 tokens, which leaves no room for text in a train.sequence_length"));
}

RC_GTEST_FIXTURE_PROP(Chunks, EveryTokenTrainsExactlyOnce, ()) {
  const auto letters = rc::gen::element<std::string>("a", "b\n", "é", "猫", "🐕");
  const std::string text =
      join(*rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(letters)), "");
  options.sequence_length = *rc::gen::inRange(3, 40);
  source().overlap = *rc::gen::inRange<std::int64_t>(0, options.sequence_length - 1);
  read("a.txt", text);
  std::vector<TokenId> trained;
  for (const TextExample& chunk : corpus.examples) {
    for (std::size_t at = 0; at < chunk.ids.size(); ++at) {
      if (chunk.trained[at]) trained.push_back(chunk.ids[at]);
    }
  }
  RC_ASSERT(tokenizer.decode(trained) == text + "</s>");
}

TEST_F(TextFolders, FilesAreReadInOrderWithoutWhatRunsWrite) {
  for (const char* name :
       {".a.txt", "old.txt", "out/previews/a-000010-1.txt", "out/checkpoints/a-000010.checkpoint",
        "out/v1/README.md", "out/v1/adapter_config.json", "merged/tokenizer_config.json", "a.pdf"}) {
    folder.write(name, "no");
  }
  folder.write("b/c.MD", "\x93x\x94");
  source().encoding = "windows-1252";
  folder.write("a.txt", std::string_view("\xFF\xFE\xE9\0\r\0\n\0", 8));
  folder.write("c.txt", " \n");
  source().exclude = {"old.txt", "gone.txt"};
  options.sources.push_back({.path = model.write("notes.log", "more"), .end_of_text = false});
  EXPECT_THAT(read(), ElementsAre("<s>«é\n</s>»", "<s>«“x”</s>»", "<s>«more»"));
  EXPECT_EQ(corpus.files[corpus.examples[1].file].name, "b/c.MD");
  EXPECT_EQ(corpus.files[corpus.examples[2].file].name, "notes.log");
  EXPECT_EQ(corpus.examples[2].source, 1);
  EXPECT_NE(corpus.files[0].content_hash, corpus.files[1].content_hash);
  EXPECT_THAT(corpus.warnings,
              ElementsAre(HasSubstr("dataset.exclude names no file: gone.txt."),
                          HasSubstr("other kinds are left out: a.pdf."), HasSubstr("left out: c.txt.")));
}

TEST_F(TextFolders, ASourceWithoutTextIsRefused) {
  const auto expect_refusal = [&](const char* words) { EXPECT_THAT([&] { read(); }, refuses_with(words)); };
  folder.write("a.bin", std::string_view("abcd\0\0\0\0\0a!", 11));
  expect_refusal("holds no text, only a.bin.");
  folder.write("a.txt", "");
  expect_refusal("holds nothing to train on");
  source().exclude = {"a.txt"};
  expect_refusal("dataset.exclude leaves no text");
  source().path = folder / "a.bin";
  expect_refusal("a.bin, line 1: is not text");
  fs::resize_file(source().path, (std::size_t{2} << 30U) + 1);
  expect_refusal("has more than 2.0 GiB");
  source().path = folder / "gone";
  expect_refusal("gone: does not exist");
}

TEST_F(TextFolders, CaptionsAreNotText) {
  EXPECT_FALSE(holds_text(folder / "gone"));
  EXPECT_FALSE(holds_text(folder.path()));
  EXPECT_TRUE(holds_text(folder.write("x/a.txt", "a")));
  folder.write("out/previews/a-000010-1.png", "");
  EXPECT_TRUE(holds_text(folder.path()));
  folder.write("x/a.png", "");
  EXPECT_FALSE(holds_text(folder.path()));
}

TEST_F(TextFolders, AStopIsObeyedBetweenRecords) {
  std::stop_source stop;
  options.chat_format = [&] {
    stop.request_stop();
    return ChatFormat::of_model(model.path(), tokenizer, choice);
  };
  folder.write("a.csv", "prompt,answer\nQ,A\nR,B\n,never reached");
  EXPECT_THROW(read_corpus(options, tokenizer, stop.get_token()), Interrupted);
}

TEST_F(HeldOutText, TheShareIsKeptAndNewRecordsMoveFew) {
  EXPECT_THAT(held_out_of(500), IsEmpty());
  options.held_out_share = 0.2;
  const std::vector<std::string> before = held_out_of(500);
  EXPECT_EQ(before.size(), 100);
  EXPECT_EQ(training.size(), 400);
  const std::vector<std::string> after = held_out_of(505);
  EXPECT_EQ(after.size(), 101);
  // Each new record can take one place at most.
  EXPECT_LE(
      std::ranges::count_if(before, [&](const auto& text) { return std::ranges::count(after, text) == 0; }),
      5);
}

TEST_F(HeldOutText, ItIsAtLeastOneNeverAllAndHasNoTwinInTraining) {
  options.held_out_share = 1e-9;
  const std::vector<std::string> held = held_out_of(5, /*copies=*/2);
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[0], held[1]);
  options.held_out_share = 1;
  EXPECT_EQ(held_out_of(5).size(), 4);
  EXPECT_THAT(held_out_of(1, /*copies=*/3), IsEmpty());
  EXPECT_THAT(corpus.warnings, ElementsAre(HasSubstr("validation.share: nothing is left for validation")));
}

TEST_F(HeldOutText, OverlapDoesNotTrainWhatIsHeldOut) {
  options.held_out_share = 0.4;
  options.sequence_length = 8;
  source().overlap = 3;
  std::string distinct(90, ' ');
  std::iota(distinct.begin(), distinct.end(), '!');
  read("a.txt", distinct);
  ASSERT_GT(corpus.held_out.size(), 3);
  std::set<TokenId> trained;
  for (const auto* side : {&corpus.examples, &corpus.held_out}) {
    for (const TextExample& chunk : *side) {
      for (std::size_t at = 0; at < chunk.ids.size(); ++at) {
        EXPECT_TRUE(!chunk.trained[at] || trained.insert(chunk.ids[at]).second);
      }
    }
  }
  EXPECT_EQ(trained.size(), distinct.size() + 1);
}

TEST(PackedRows, HoldEachItemOnceAndAreNearlyFull) {
  constexpr std::int64_t room = 512;
  Random random(1);
  std::vector<std::int64_t> lengths(100'000);
  for (std::int64_t& length : lengths) length = 1 + static_cast<std::int64_t>(random.below(room));
  const auto rows = pack_rows(lengths, room, 7);
  std::vector<int> uses(lengths.size());
  for (const auto& row : rows) {
    std::int64_t filled = 0;
    for (const std::size_t item : row) {
      filled += lengths[item];
      ++uses[item];
    }
    ASSERT_LE(filled, room);
  }
  EXPECT_THAT(uses, testing::Each(1));
  EXPECT_GT(std::reduce(lengths.begin(), lengths.end()) * 100, std::ssize(rows) * room * 99);
  EXPECT_TRUE(pack_rows(lengths, room, 7) == rows);
  const auto other = pack_rows(lengths, room, 8);
  EXPECT_FALSE(other == rows);
  EXPECT_EQ(other.size(), rows.size());
  EXPECT_THAT(pack_rows({}, room, 7), IsEmpty());
}

}  // namespace
}  // namespace halftune
