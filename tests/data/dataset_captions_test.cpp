#include "data/images/captions.h"
#include "tests/data/dataset_fixture.h"

namespace halftune {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(Dataset, FindsEitherKindOfCaptionFile) {
  for (const char* name : {"a.png", "b.v2.png", "c.PNG", "d.png"}) add(name);
  folder.write("a.txt", "first");
  folder.write("a.caption", "passed over");
  folder.write("b.v2.caption", "second");
  folder.write("c.TXT", "third");
  folder.write("d.txt", " \n");
  EXPECT_THAT(each(scan(), &DatasetImage::caption),
              ElementsAre("sks, first", "sks, second", "sks, third", "sks"));
}

TEST_F(Dataset, ReadsCaptionsWithAByteOrderMark) {
  EXPECT_EQ(caption_from("\xEF\xBB\xBFit’s\r\n"), "it’s");
  EXPECT_EQ(caption_from(std::string_view("\xFF\xFEi\0t\0\x19\x20s\0", 10)), "it’s");
}

TEST_F(Dataset, KeepsEveryLineOfACaption) {
  EXPECT_EQ(caption_from("A park.\r\n\r\ngrass,\ntrees\n SKS dog\n", "sks dog"),
            "A park. grass, trees, SKS dog");
}

TEST_F(Dataset, DropsControlCharactersAndColourCodes) {
  EXPECT_EQ(caption_from("\x1B[1;31ma red\x1B(B\x1B[m\tball\a\x7F\x1A"), "a red ball");
  EXPECT_EQ(caption_from("\x1B]0;title\aone\x1B]8;;link\x1B\\\ftwo\xC2\x85th\u200Bree\uFEFF\xC2\x9F\x1B"),
            "one, two, three");
  EXPECT_EQ(caption_from("```text\na\u00A0ball\n```\n"), "a ball");
  EXPECT_EQ(caption_from("[1] ¡café 👩‍🎨"), "[1] ¡café 👩‍🎨");
}

TEST_F(Dataset, ACaptionOverTheLimitIsRefusedUnread) {
  EXPECT_EQ(caption_from(std::string(most_caption_bytes, 'x')).size(), most_caption_bytes);
  add("b.png");
  for (const std::size_t size : {most_caption_bytes + 1, std::size_t{1} << 40U}) {
    fs::resize_file(folder / "a.txt", size);
    EXPECT_THAT(scan().warnings, ElementsAre(AllOf(HasSubstr(concat("a.txt: holds ", size, " bytes")),
                                                   HasSubstr("64 KiB"), HasSubstr("a.png is left out"))));
  }
}

TEST_F(Dataset, FindsACaptionInAnotherCaseNormalFormOrCodePage) {
  for (const char* name : {"A.JPG", "b.jpg", "cafe\u0301.png", "na\xEFve.png", "ÜBER.png", "犬.png"})
    add(name);
  for (const char* stem : {"a", "b.jpg", "caf\u00E9", "naïve", "über", "犬"})
    folder.write(concat(stem, ".txt"), stem);
  const ImageSet set = scan("");
  EXPECT_THAT(each(set, &DatasetImage::caption),
              ElementsAre("a", "b.jpg", "caf\u00E9", "naïve", "über", "犬"));
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, ImagesOfOneStemShareACaptionUnlessTheyHaveTheirOwn) {
  for (const char* name : {"A.png", "a.jpg", "a.png", "a.webp"}) add(name);
  folder.write("a.txt", "shared");
  folder.write("a.webp.txt", "own");
  const ImageSet set = scan();
  EXPECT_THAT(each(set, &DatasetImage::own_caption), ElementsAre("", "shared", "shared", "own"));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("no caption, though others do: A.png."),
                                        HasSubstr("share a caption file: a.jpg = a.png.")));
}

TEST_F(Dataset, PutsTheTriggerFirstUnlessItIsThereAsWholeWords) {
  EXPECT_EQ(caption_from("she asks", "sks"), "sks, she asks");
  EXPECT_EQ(caption_from("a photo of Sks.", "sks"), "a photo of Sks.");
  EXPECT_EQ(caption_from("a park", " "), "a park");
}

TEST_F(Dataset, AFolderWithoutAnyCaptionIsNoOversight) {
  for (const char* name : {"1_dog/a.png", "5_sks dog/b.png", "5_sks dog/c.png"}) add(name);
  folder.write("5_sks dog/b.txt", "a park");
  EXPECT_THAT(scan().warnings, ElementsAre(HasSubstr("though others do: 5_sks dog/c.png.")));
}

TEST_F(Dataset, ACaptionInACodePageIsRefusedUntilTheEncodingIsSet) {
  add("b.png");
  folder.write("b.txt", "żółć");
  EXPECT_THAT([&] { caption_from("a\n\xE1\xE5\xEB\xE0\xFF"); },
              refuses_with("a.txt, line 2: is not text in UTF-8"));
  EXPECT_EQ(scan_without({"a.png"}).images.size(), 1);
  const ImageSet set = scan_images(
      {.folder = folder.path(), .buckets = make_buckets(64, 32, 128, 16), .encoding = "windows-1251"});
  EXPECT_EQ(set.images.at(0).caption, "a, белая");
  EXPECT_EQ(set.images.at(1).caption, "żółć");
}

TEST_F(Dataset, ACaptionInAFoldersNameIsNotGuessedEither) {
  add("2_\xEA\xEE\xF2/a.png");
  EXPECT_THAT([&] { scan(); }, refuses_with("this folder's name is a caption, and is not UTF-8"));
  const ImageSet set = scan_images(
      {.folder = folder.path(), .buckets = make_buckets(64, 32, 128, 16), .encoding = "windows-1251"});
  EXPECT_EQ(set.images.at(0).caption, "кот");
}

TEST_F(Dataset, AMarkDoesItsJobOrIsNamed) {
  EXPECT_EQ(caption_from("a {red|blue} [trigger] ||| outside", "sks ball"), "a red sks ball, outside");
  EXPECT_THAT(scan().warnings, IsEmpty());
  EXPECT_THAT(scan("").warnings, ElementsAre(HasSubstr("for nothing without a trigger: a.txt.")));
  for (const std::string mark : {"(red:1.2)", "<lora:style:0.8>", "__colours__", "BREAK", "[filewords]"}) {
    caption_from("a ball, " + mark);
    EXPECT_THAT(scan().warnings, ElementsAre(HasSubstr("plain words: " + mark + " in a.txt.")));
  }
  caption_from(R"(miku \(vocaloid\), a screen (16:9), >_<, a break)");
  EXPECT_THAT(scan().warnings, IsEmpty());
}

TEST_F(Dataset, CaptionsAreFoundInEachKindOfTable) {
  for (const char* name : {"set/images/a.png", "set/images/b.png"}) add(name);
  using Files = std::vector<std::pair<std::string, std::string>>;
  for (
      const Files& files : std::vector<Files>{
          {{"captions.csv", "id,file_name,text\n1,images/a.png,\"one, red\"\n2,images/b.png,two"}},
          {{"my list.tsv", "image\tprompt\na.png\tone, red\nb.png\ttwo"}},
          {{"data.json",
            R"([{"image": "images/a.png", "caption": "one, red"}, {"image": "images/b.png", "caption": "two"}])"}},
          {{"meta_cap.json", R"({"a": {"caption": "one", "tags": "red"}, "b": {"tags": "two"}})"}},
          {{"meta_lat.json",
            R"({"D:\\x\\a.png": {"caption": "one, red", "train_resolution": [64, 64]}, "/x/b.png": {"caption": "two"}})"}},
          {{"captions.json", R"({"images/a.png": "one, red", "images/b.png": "two"})"}},
          {{"captions.json",
            "```json\n/* \"mine\n*/ {\n\u00A0\"images/a.png\": \"one, red\", // it's [\n\"images/b.png\": "
            "\"two\", # }\n}\n```"}},
          {{"images/a.json", R"({"caption": "one, red", "width": 64})"},
           {"images/b.png.json", R"({"text": "two"})"}},
          {{"captions/a.txt", "one, red"}, {"captions/b.txt", "two"}}}) {
    SCOPED_TRACE(files.front().first);
    for (const auto& [name, text] : files) folder.write("set/" + name, text);
    const ImageSet set = scan("", "set");
    EXPECT_THAT(each(set, &DatasetImage::caption), ElementsAre("one, red", "two"));
    EXPECT_THAT(set.warnings, IsEmpty());
    for (const auto& file : files) fs::remove(folder / "set" / file.first);
  }
}

TEST_F(Dataset, ATableAboveTheFolderIsUsedOrNamed) {
  add("set/images/a.png");
  folder.write("set/captions.csv", "file_name,text\nmore/a.png,another\nimages/a.png,one");
  for (const char* named : {"set/images", "set/images/"}) {
    EXPECT_THAT(each(scan("", named), &DatasetImage::caption), ElementsAre("one"));
    EXPECT_THAT(scan("", named).warnings, IsEmpty());
  }
  folder.write("set/captions.csv", "file_name,text\na.png,one");
  EXPECT_THAT(scan("sks", "set/images").warnings, ElementsAre(HasSubstr("captions.csv: lies outside")));
}

TEST_F(Dataset, EveryFileAndColumnIsUsedHarmlessOrNamed) {
  add("a.png");
  for (const char* name :
       {"a.npz", "Thumbs.db", "LICENSE", "project.toml", "a.png:Zone.Identifier", "output/checkpoints/x",
        "output/export/vocab.json", "a.wd14", "b.CR2", "more.zip"}) {
    folder.write(name, "x");
  }
  folder.write("labels.csv", "file_name,label\na.png,dog");
  folder.write("metadata.csv", "file_name,text,width,style,blank\na.png,a dog,64,ink,");
  EXPECT_THAT(scan().warnings,
              ElementsAre(HasSubstr("metadata.csv: columns are not used: style."),
                          AllOf(HasSubstr("labels.csv"), HasSubstr("no column \"text\"")),
                          HasSubstr("are not read: a.wd14."), HasSubstr("are not used: b.CR2, more.zip.")));
}

}  // namespace
}  // namespace halftune
