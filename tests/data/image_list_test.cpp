#include "data/images/image_list.h"

#include "tests/support/test_files.h"

namespace halftune {
namespace {

class ImageList : public testing::Test {
 protected:
  std::vector<ListedImage> list(const fs::path& inside = "") {
    return list_images(folder / inside, warnings);
  }

  ScratchFolder folder;
  std::vector<std::string> warnings;
};

TEST_F(ImageList, NamesFilesByTheirPathsWithoutOpeningThem) {
  for (const char* name : {"set/b.JPG", "set/more/a.webp", "set/notes.md"})
    folder.write(name, "not an image");
  for (const char* named : {"set", "set/", "set/."}) {
    const auto images = list(named);
    ASSERT_EQ(images.size(), 2) << named;
    EXPECT_EQ(images[0].name, "b.JPG");
    EXPECT_EQ(images[1].name, "more/a.webp");
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
  EXPECT_THAT([&] { list("absent"); }, refuses_with("cannot be read as a folder"));
}

TEST_F(ImageList, ACaptionWrittenToTheNamedFileIsTheOneThatIsRead) {
  for (const char* name : {"a.v2.png", "b.png", "c.png", "d.png", "d.txt"}) folder.write(name, "");
  for (const char* name : {"b.caption", "c.TXT", "d.caption"}) folder.write(name, "old");
  std::vector<fs::path> files;
  for (const ListedImage& image : list()) {
    files.push_back(image.caption_file.filename());
    write_atomically(image.caption_file, "new");
  }
  EXPECT_THAT(files, testing::ElementsAre("a.v2.txt", "b.caption", "c.TXT", "d.caption"));
  EXPECT_THAT(list(), testing::Each(testing::Field(&ListedImage::caption, "new")));
}

TEST_F(ImageList, KeepsAFoldersCaptionApartFromTheFiles) {
  folder.write("3_dog/a.png", "");
  ListedImage image = list().at(0);
  EXPECT_EQ(image.caption, "");
  EXPECT_EQ(image.repeats, 3);
  EXPECT_EQ(image.training_caption("sks"), "sks, dog");
  image.caption = "a park";
  EXPECT_EQ(image.training_caption("sks"), "sks, a park");
}

TEST_F(ImageList, AnUnreadableCaptionIsAProblemOfItsImageAlone) {
  for (const char* name : {"a.png", "b.png"}) folder.write(name, "");
  fs::create_symlink("absent", folder / "a.txt");
  const auto images = list();
  EXPECT_THAT(images.at(0).problem, testing::HasSubstr("a.txt: cannot be opened"));
  EXPECT_EQ(images.at(1).problem, "");
}

}  // namespace
}  // namespace halftune
