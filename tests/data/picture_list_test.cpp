#include "data/picture_list.h"

#include "tests/support/test_files.h"

namespace halftune {
namespace {

class PictureList : public testing::Test {
 protected:
  std::vector<ListedPicture> list(const fs::path& inside = "") {
    return list_pictures(folder / inside, warnings);
  }

  ScratchFolder folder;
  std::vector<std::string> warnings;
};

TEST_F(PictureList, NamesFilesByTheirPathsWithoutOpeningThem) {
  for (const char* name : {"set/b.JPG", "set/more/a.webp", "set/notes.md"})
    folder.write(name, "not a picture");
  for (const char* named : {"set", "set/", "set/."}) {
    const auto pictures = list(named);
    ASSERT_EQ(pictures.size(), 2) << named;
    EXPECT_EQ(pictures[0].name, "b.JPG");
    EXPECT_EQ(pictures[1].name, "more/a.webp");
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
  EXPECT_THAT([&] { list("absent"); }, refuses_with("cannot be read as a folder"));
}

TEST_F(PictureList, ACaptionWrittenToTheNamedFileIsTheOneThatIsRead) {
  for (const char* name : {"a.v2.png", "b.png", "c.png", "d.png", "d.txt"}) folder.write(name, "");
  for (const char* name : {"b.caption", "c.TXT", "d.caption"}) folder.write(name, "old");
  std::vector<fs::path> files;
  for (const ListedPicture& picture : list()) {
    files.push_back(picture.caption_file.filename());
    write_atomically(picture.caption_file, "new");
  }
  EXPECT_THAT(files, testing::ElementsAre("a.v2.txt", "b.caption", "c.TXT", "d.caption"));
  EXPECT_THAT(list(), testing::Each(testing::Field(&ListedPicture::caption, "new")));
}

TEST_F(PictureList, KeepsAFoldersCaptionApartFromTheFiles) {
  folder.write("3_dog/a.png", "");
  ListedPicture picture = list().at(0);
  EXPECT_EQ(picture.caption, "");
  EXPECT_EQ(picture.repeats, 3);
  EXPECT_EQ(picture.training_caption("sks"), "sks, dog");
  picture.caption = "a park";
  EXPECT_EQ(picture.training_caption("sks"), "sks, a park");
}

TEST_F(PictureList, AnUnreadableCaptionIsAProblemOfItsPictureAlone) {
  for (const char* name : {"a.png", "b.png"}) folder.write(name, "");
  fs::create_symlink("absent", folder / "a.txt");
  const auto pictures = list();
  EXPECT_THAT(pictures.at(0).problem, testing::HasSubstr("a.txt: cannot be opened"));
  EXPECT_EQ(pictures.at(1).problem, "");
}

}  // namespace
}  // namespace halftune
