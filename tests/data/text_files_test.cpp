#include "data/text/text_files.h"

#include "tests/data/corpus_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class DatasetFolders : public testing::Test {
 protected:
  // The files that train, of a new folder with those names and that README.md.
  std::vector<std::string> kept(const std::vector<std::string>& names, const std::string& readme = "") {
    source.path = folder / concat(++folders);
    for (const std::string& name : names) folder.write(concat(folders, "/", name), "{}");
    if (!readme.empty()) folder.write(concat(folders, "/README.md"), readme);
    warnings.clear();
    std::vector<std::string> found;
    for (const CorpusFile& file : list_text_files(source, warnings)) found.push_back(file.name);
    return found;
  }

  ScratchFolder folder;
  int folders = 0;
  TextSource source;
  std::vector<std::string> warnings;
};

TEST_F(DatasetFolders, PagesAndBookkeepingDoNotTrain) {
  const std::string card = "---\r\nlicense: mit\r\n---\r\nAbout";
  EXPECT_THAT(kept({"a.jsonl", "LICENSE", "LICENSE.txt", "README_zh.md", "dataset_infos.json"}, "About"),
              ElementsAre("a.jsonl"));
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_THAT(kept({"data-0.arrow", "cache-1f.arrow", "dataset_info.json", "state.json"}),
              ElementsAre("data-0.arrow"));
  EXPECT_THAT(kept({"a.txt"}, card), ElementsAre("a.txt"));
  EXPECT_THAT(kept({"a.txt"}, "---\ntitle: Mine\n---\n"), ElementsAre("README.md", "a.txt"));
  EXPECT_THAT(kept({"a.csv", "notice-board.txt", "state.json"}),
              ElementsAre("a.csv", "notice-board.txt", "state.json"));
  EXPECT_THAT([&] { kept({}, card); }, refuses_with("holds no text but a page about the data"));
  EXPECT_THAT([&] { kept({"a.xlsx"}, "About"); }, refuses_with("save a spreadsheet as CSV"));
}

TEST_F(DatasetFolders, SplitsThatAreNotForTrainingAreLeftOutAndNamed) {
  for (const auto& [training, other] : std::vector<std::pair<std::string, std::string>>{
           {"train.jsonl", "test.jsonl"},
           {"all.csv", "Dev.csv"},
           {"trainset.jsonl", "valset.jsonl"},
           {"all.jsonl", "TestData.jsonl"},
           {"all.jsonl", "test (1).jsonl"},
           {"train.jsonl", "tests/a.jsonl"},
           {"AlpacaTrain.json", "AlpacaTest.json"},
           {"squad_train.json", "squad_dev.json"},
           {"alpaca.json", "alpaca_eval_set.json"},
           {"train_sft.jsonl.gz", "val2_sft.jsonl.gz"},
           {"test_run/train.jsonl", "test_run/valid.jsonl"},
           {"train/0000.parquet", "validation/0000.parquet"},
           {"data/train-00000-of-00001.parquet", "data/unseen-00000-of-00001.parquet"},
           {"wiki.train.txt", "wiki.test.txt"},
           {"train/a.txt", "test/b.txt"}}) {
    EXPECT_THAT(kept({training, other}), ElementsAre(training));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("not for training are left out: " + other)));
  }
  EXPECT_THAT(kept({"dataset_dict.json", "train/data.arrow", "unseen/data.arrow"}),
              ElementsAre("train/data.arrow"));
  EXPECT_THAT(kept({"test.jsonl"}), ElementsAre("test.jsonl"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("no training split")));
}

TEST_F(DatasetFolders, ATitleIsNoSplit) {
  for (const std::vector<std::string>& names : std::vector<std::vector<std::string>>{
           {"dev/a.md", "how to train.md", "test.md", "testing.md", "training.md"},
           {"contest.jsonl", "latest.csv", "test_pilots.jsonl"}}) {
    EXPECT_EQ(kept(names), names);
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(DatasetFolders, TheCardSaysWhichFilesTrain) {
  const std::vector<std::string> names = {"en/a.csv", "en/b.csv", "en/deep/test.csv", "fr/a.csv"};
  const auto with = [&](const std::string& configs) {
    return kept(names, "---\nconfigs:\n" + configs + "\n---\nAbout");
  };
  EXPECT_THAT(with("- config_name: default\n  data_files:\n  - {split: train, path: [en/a*, en/deep/*]}\n  - "
                   "{split: hidden, path: en/b*}"),
              ElementsAre("en/a.csv", "en/deep/test.csv"));
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("\"default\" are left out: fr/a.csv"), HasSubstr("left out: en/b.csv")));
  EXPECT_THAT(with("- data_files: '**/a.csv'"), ElementsAre("en/a.csv", "fr/a.csv"));
  EXPECT_THAT(with("- data_files: [{split: en, path: en/a.csv}, {split: test, path: fr/*}]"),
              ElementsAre("en/a.csv"));
  const std::string two = "- {config_name: fr, data_files: fr/*}\n- config_name: en\n  data_dir: en\n";
  EXPECT_THAT(with(two + "  default: true"), ElementsAre("en/a.csv", "en/b.csv"));
  EXPECT_THAT([&] { with(two); }, refuses_with("several configurations, and no default: fr, en."));
  EXPECT_THAT([&] { with("- data_files: [a"); }, refuses_with("README.md, line 3: its configs"));
  source.exclude = {"fr/a.csv"};
  EXPECT_THAT(with(two), ElementsAre("en/a.csv", "en/b.csv"));
}

TEST_F(DatasetFolders, TheSameRecordsInTwoPackingsTrainOnce) {
  EXPECT_THAT(kept({"a.jsonl", "a.jsonl.gz", "a.parquet", "b.arrow", "b.parquet", "c.tar.gz"}),
              ElementsAre("a.jsonl", "b.arrow"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("other kinds are left out: c.tar.gz"),
                                    HasSubstr("left out: a.jsonl.gz, a.parquet, b.parquet")));
}

TEST_F(DatasetFolders, ANameThatOnlySuggestsASplitTrainsAndIsNamed) {
  for (const std::string name : {"UnitTest.jsonl", "blood_tests.csv", "flux_dev.jsonl"}) {
    EXPECT_THAT(kept({name, "train.jsonl"}), ElementsAre(name, "train.jsonl"));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("suggest a split for testing: " + name)));
  }
}

TEST_F(DatasetFolders, ARepositorysPagesAreLeftOutAndNamed) {
  EXPECT_THAT(kept({"CONTRIBUTING.md", "DATASHEET.md", "a.jsonl", "requirements.txt", "story.txt"},
                   "---\nlicense: mit\n---\nAbout"),
              ElementsAre("a.jsonl", "story.txt"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("left out: CONTRIBUTING.md, DATASHEET.md, requirements.txt."),
                                    HasSubstr("about the data: story.txt.")));
  EXPECT_THAT(kept({"a.jsonl", "security.md"}), ElementsAre("a.jsonl", "security.md"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("about the data: security.md.")));
  EXPECT_THAT(kept({"DATASHEET.md", "a.md"}), ElementsAre("DATASHEET.md", "a.md"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(DatasetFolders, MissingShardsAndNamesakesAreNamed) {
  kept({"a.csv", "a.json", "b-00000-of-00003-1f.parquet", "b-00002-of-00003-2e.parquet"});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("all train: a.csv, a.json."), HasSubstr("b-* (2 of 3).")));
  source.exclude = {"b-00001-of-00002.parquet"};
  kept({"b-00000-of-00002.parquet", "b-00001-of-00002.parquet"});
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(DatasetFolders, AUsersOwnPreviewsAndCheckpointsTrain) {
  EXPECT_THAT(kept({"checkpoints/border.txt", "checkpoints/a-000001.checkpoint", "checkpoints/9/args.json",
                    "checkpoints/9/model.safetensors", "previews/a-000001-1.txt", "previews/film.txt"}),
              ElementsAre("checkpoints/border.txt", "previews/film.txt"));
  EXPECT_THAT(warnings, IsEmpty());
}

class MisnamedFiles : public CorpusFixture {};

TEST_F(MisnamedFiles, RecordsAreRecordsUnderAnyName) {
  const std::vector<std::string> expected = read("a.jsonl", R"({"instruction": "Q", "output": "A"})");
  for (const char* text :
       {R"({"instruction": "Q", "output": "A"})", "\n[\n {\"Instruction\": \"Q\",\n\"output\": \"A\"}\n]\n",
        "instruction\toutput\r\nQ\tA\r\n", "\"instruction\",\"output\"\nQ,A"}) {
    for (const char* name : {"a.txt", "a.csv", "records"}) EXPECT_EQ(read(name, text), expected) << text;
  }
  EXPECT_THAT(reading("a.txt", "{\"text\": \"a\"}\n{\"text\": "),
              refuses_with("a.txt, line 2: is not valid JSON"));
  for (const char* text :
       {"[1] A note", R"({"port": 80})", "{text}", "[", "Question, answer, and so it went on\nall day"}) {
    EXPECT_THAT(read("a.txt", text), ElementsAre(concat("<s>«", text, "</s>»")));
  }
}

TEST_F(MisnamedFiles, RecordsOfAnUnknownFormAreNoDocument) {
  for (const char* text :
       {"{\"riddle\": \"a\"}\n{\"riddle\": \"b\"}", "[\n{\"riddle\": \"a\"}\n]",
        "[{\"party\": \"user\", \"words\": \"a\"}]\n[{\"party\": \"user\", \"words\": \"b\"}]",
        "[\"a\", \"b\"]\n[\"c\", \"d\"]"}) {
    EXPECT_THAT(reading("a.txt", text), refuses_with("a.txt, line ")) << text;
  }
}

TEST_F(MisnamedFiles, AListOfRecordsMayBeWrapped) {
  EXPECT_THAT(read("a.json", "{\"version\": 1.5,\n\"data\": [{\"text\": \"a\"},\n{\"text\": \"b\"}]}"),
              ElementsAre("<s>«a</s>»", "<s>«b</s>»"));
  EXPECT_THAT(lines(), ElementsAre(2, 3));
  for (const char* text :
       {R"({"data": [{"text": "a"}], "test": [{"text": "b"}]})", R"({"data": [{"text": "a"}])",
        R"({"data": [{"role": "user", "text": "a"}]})", R"({"data":)", R"({")"}) {
    EXPECT_THAT(reading("a.json", text), refuses_with("a.json, line 1")) << text;
  }
}

TEST_F(MisnamedFiles, QuotesInATsvAreTextWhereTheyCannotBeQuoting) {
  EXPECT_THAT(read("a.tsv", "question\tanswer\n\"Hi\" is?\t\"Yo\"\n"),
              ElementsAre("<s>[INST] \"Hi\" is? [/INST]« \"Yo\"</s>»"));
  EXPECT_THAT(read("a.tsv", "question\tanswer\nQ\t\"A\nB\"\n"),
              ElementsAre("<s>[INST] Q [/INST]« A\nB</s>»"));
}

TEST_F(MisnamedFiles, RecordsMayBeTypedOrPastedFromAChat) {
  for (const auto& [name, text] : std::vector<std::pair<std::string, std::string>>{
           {"a.csv", "```csv\ntext\n\"a,}\"\n```\n"},
           {"a.jsonl", "\n```json\n{\"text\": \"a,}\"}\n```"},
           {"a.jsonl", "# Mine\n\n{\"text\": \"a,}\",}\n// End"},
           {"a.jsonl", "\n\n{\"text\": \"a,}\"}\n # End"},
           {"a.jsonl", "/* a\n\"b */\n{\"text\": /* c */ \"a,}\"} // d"},
           {"a.json", "[\n// It's \"mine\n{\"text\": \"a,}\",\n},\n]"}}) {
    EXPECT_THAT(read(name, text), ElementsAre("<s>«a,}</s>»")) << text;
    EXPECT_THAT(lines(), ElementsAre(3)) << text;
  }
  EXPECT_THAT(read("a.json", R"([{"text": "#a // b /* c */"}])"), ElementsAre("<s>«#a // b /* c */</s>»"));
  for (const char* text : {"[{'text': 'a'}]", "[{\"text\": “a”}]"})
    EXPECT_THAT(reading("a.json", text), refuses_with("single or curly quotes"));
  EXPECT_THAT(reading("a.json", "Here it is:\n[{\"text\": \"a\"}]"), refuses_with("words around the JSON"));
  EXPECT_THAT(read("a.md", "```\na\n```"), ElementsAre("<s>«```\na\n```</s>»"));
}

TEST_F(MisnamedFiles, WhatIsNotTextIsRefusedAsWhatItIs) {
  source().encoding = "latin-1";
  for (const char* name : {"a.txt", "a.jsonl", "a.parquet", "a.csv.gz"}) {
    EXPECT_THAT(reading(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
                refuses_with("is a Git LFS pointer, not the file itself. Install git-lfs"));
  }
  EXPECT_THAT(reading("a.xlsx", "PK\x03\x04"), refuses_with("Save it as CSV"));
  EXPECT_THAT(reading("a.txt", "%PDF-1.4"), refuses_with("is a PDF file"));
  EXPECT_THAT(reading("a.parquet", "<html>"), refuses_with("is neither Parquet nor Arrow"));
  std::string noise;
  for (int byte = 0; byte < 256; ++byte) noise += static_cast<char>(byte);
  EXPECT_THAT(reading("a.txt", noise), refuses_with("is not text"));
}

}  // namespace
}  // namespace halftune
