#include "data/table.h"

#include <random>

#include "data/images/caption_rows.h"
#include "data/images/captions.h"
#include "data/images/image_list.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Tables : public testing::Test {
 protected:
  // "name=text" for each row.
  std::vector<std::string> rows(std::string_view bytes, const char* name = "t.csv") const {
    std::vector<std::string> found;
    for (const CaptionRow& row : read_caption_rows(folder.write(name, bytes), "").rows)
      found.push_back(row.image + "=" + row.caption);
    return found;
  }

  std::vector<std::string> captions() {
    warnings.clear();
    std::vector<std::string> found;
    for (const ListedImage& image : list_images(folder.path(), warnings))
      found.push_back(image.training_caption(""));
    return found;
  }

  ScratchFolder folder;
  std::vector<std::string> warnings;
};

TEST_F(Tables, CsvIsReadAsSpreadsheetsSaveIt) {
  for (const char* bytes : {
           "file_name,text\na,\"é, \"\"x\"\"; y\"\nb,\"one\ntwo\"",
           "\xEF\xBB\xBF\"file_name\",\"text\"\r\n\"a\",\"é, \"\"x\"\"; y\"\r\n\"b\",\"one\r\ntwo\"\r\n\x1A",
           "file_name;text\ra;\"é, \"\"x\"\"; y\"\rb;\"one\rtwo\"\r",
           "\tCaption\tFile Name\n0\té, \"x\"; y\ta\n1\t\"one\ntwo\"\tb\n",
           "sep=~\nfile_name~text\na~é, \"x\"; y\nb~\"one\ntwo\"\n",
           ("My \"best\" text, 2024,,\n\"open\n,,\n FILE_NAME , Text ,\n\n a , \"é, \"\"x\"\"; y\" ,\n,,\n "
            "FILE_NAME , Text\nb,\"one\ntwo\",,,\n,,\n"),
       }) {
    EXPECT_THAT(rows(bytes), ElementsAre("a=é, \"x\"; y", "b=one\ntwo")) << bytes;
  }
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string("file_name\ttext\r\na\tb\r\nc\r\n")) utf16 += {letter, '\0'};
  EXPECT_THAT(rows(utf16), ElementsAre("a=b", "c="));
  EXPECT_THAT(rows("\n"), IsEmpty());
}

TEST_F(Tables, ACsvThatIsAmbiguousIsRefusedByLine) {
  const auto reading = [&](const std::string& bytes) { return [this, bytes] { rows(bytes); }; };
  const std::string start = "file_name,text\na,\"one\ntwo\"\n";
  EXPECT_THAT(reading(start + "b,a dog, a cat"),
              refuses_with("t.csv, line 4: has 3 fields, but the header names 2"));
  EXPECT_THAT(reading(start + "b,\"a dog\nc,d"), refuses_with("line 4: has a quote that is never closed"));
  EXPECT_THAT(reading(start + "b,\"a dog\nc,\"d\""), refuses_with("line 4: has a quote that does not close"));
  EXPECT_THAT(reading(start + std::string(20'000, ',')), refuses_with("line 4: has more than 16384 columns"));
  EXPECT_THAT(reading("Title\nfile_name;label\na;1"),
              refuses_with(R"(line 3: has no column "text", only "file_name", "label")"));
  EXPECT_THAT(reading("a.png,a dog"), refuses_with("line 1: has no column \"file_name\""));
  EXPECT_THAT(reading("PK\x03\x04"), refuses_with("Save it as CSV"));
  fs::resize_file(folder / "t.csv", most_table_bytes + 1);
  EXPECT_THAT([&] { read_caption_rows(folder / "t.csv", ""); }, refuses_with("may have 256 MiB"));
}

TEST_F(Tables, JsonLinesTakeAnyKeysAndRefuseByLine) {
  EXPECT_THAT(
      rows("\xEF\xBB\xBF{\"file_name\": \"a\", \"text\": \"[[\\\"\", \"more\": {\"x\": 1}}\r\n\r\n{}\n"
           R"({"Caption": ["one", "two"], "FILE_NAME": 7})"
           "\n"
           R"({"file_name": "c", "text": null})",
           "t.JSONL"),
      ElementsAre("a=[[\"", "7=one\ntwo", "c="));
  EXPECT_THAT(rows(R"({"file_name": "NaN", "text": NaN, "score": [Infinity, -Infinity]})", "t.jsonl"),
              ElementsAre("NaN="));
  const auto reading = [&](const std::string& line) {
    return [this, line] { rows("\n" + line, "t.jsonl"); };
  };
  EXPECT_THAT(reading(R"({"file_name": "x\a.png"})"),
              refuses_with("t.jsonl, line 2: is not valid JSON (invalid string"));
  EXPECT_THAT(reading("[\n"), refuses_with("line 3: ends before its list is closed"));
  EXPECT_THAT(reading("1"), refuses_with("line 2: is not a JSON object"));
  EXPECT_THAT(reading(R"({"text": {}})"), refuses_with("line 2: holds an object"));
  EXPECT_THAT(reading(R"({"file_name": "a"})"), refuses_with("line 2: has no column \"text\""));
  EXPECT_THAT(reading(std::string(100'000, '[')), refuses_with("line 2: nests more than 64 levels"));
}

TEST_F(Tables, AnyCellsSurviveQuotingAndAnyTextIsReadOrRefused) {
  std::mt19937 random(4);
  const auto scrap = [&] {
    constexpr std::string_view letters = "a\"\",;\t\n \\{}[]:";
    std::string text(random() % 12, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    return text;
  };
  for (int round = 0; round < 300; ++round) {
    const std::string cell = "<" + scrap() + ">";
    const char separator = ",;\t"[round % 3];
    const std::string header = concat("file_name", separator, "text\n");
    ASSERT_THAT(rows(concat(header, 'a', separator, '"', replace_all(cell, "\"", "\"\""), '"')),
                ElementsAre("a=" + cell));
    const std::string text = scrap() + (round % 2 == 0 ? header : R"({"file_name":"a","text":)") + scrap();
    try {
      rows(text, round % 2 == 0 ? "t.csv" : "t.jsonl");
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), HasSubstr(", line ")) << text;
    }
  }
}

TEST_F(Tables, RowsFindImagesHoweverTheirPathsAreWritten) {
  for (const char* name : {"a.png", "b.png", "c.png", "cafe\u0301.png", "x/d.png", "x/e.png", "x/y/f.png"})
    folder.write(name, "");
  folder.write("Metadata.CSV", concat("file_name,prompt\n./a.png,1\nb,2\n", (folder / "c.png").string(),
                                      ",3\nCAF\u00C9.PNG,4\n.\\x\\d.png,5\n"));
  folder.write("x/metadata.jsonl", R"({"file_name": "e.png", "text": "6"})"
                                   "\n"
                                   R"({"file_name": "y/f.png", "text": "7\n\u001b[0m8"})");
  EXPECT_THAT(captions(), ElementsAre("1", "2", "3", "4", "5", "6", "7, 8"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Tables, ReportsRowsWithoutAnImageAndRepeatedOnes) {
  for (const char* name : {"a.png", "b.png"}) folder.write(name, "");
  folder.write("b.txt", "from the file");
  folder.write("metadata.csv",
               "file_name,caption,text\na.png,,one\ngone.png,,two\nA.png,,three\nb.png,,four\n");
  EXPECT_THAT(captions(), ElementsAre("one", "from the file"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("first of these counts: text, caption."),
                                    HasSubstr("metadata.csv: rows name no image: line 3 (gone.png)."),
                                    HasSubstr("first caption counts: line 4 (A.png).")));
}

TEST_F(Tables, OneThatCannotBeReadIsAnErrorOnlyWhereItIsNeeded) {
  folder.write("x/a.png", "");
  folder.write("metadata.csv", "file_name,label\nx/a.png,dog");
  EXPECT_THAT([&] { captions(); }, refuses_with("metadata.csv, line 2: has no column \"text\""));
  folder.write("x/a.txt", "a dog");
  EXPECT_THAT(captions(), ElementsAre("a dog"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("passed over")));
}

TEST_F(Tables, ImagesOfOneStemAreEditedApartAndALongCellIsOneImagesProblem) {
  for (const char* name : {"a.jpg", "a.png", "b.png"}) folder.write(name, "");
  folder.write("metadata.csv",
               "file_name,text\na.jpg,one\na.png,two\nb.png," + std::string(most_caption_bytes + 1, 'x'));
  const std::vector<ListedImage> images = list_images(folder.path(), warnings);
  EXPECT_THAT(images.at(2).problem, HasSubstr("metadata.csv, line 4: holds 65537 bytes"));
  write_atomically(images.at(0).caption_file, "edited");
  EXPECT_THAT(captions(), ElementsAre("edited", "two", ""));
}

TEST_F(Tables, ImagesOfAnotherSplitAreLeftOut) {
  for (const char* name : {"a.png", "b.png", "c.png"}) folder.write(name, "");
  folder.write("train.csv", "file_name,text,split\na.png,one,train\nb.png,two,Validation");
  folder.write("test.csv", "file_name,text\nc.png,three");
  EXPECT_THAT(captions(), ElementsAre("one"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("not for training are left out: b.png, c.png.")));
}

TEST_F(Tables, ACaptionColumnThatIsEmptyIsNamed) {
  folder.write("a.png", "");
  folder.write("captions.csv", "file_name,text\na.png,");
  EXPECT_THAT(captions(), ElementsAre(""));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("no row has a caption: text.")));
}

}  // namespace
}  // namespace halftune
