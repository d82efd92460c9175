#include "data/images/caption_marks.h"
#include "data/images/image_list.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ImageLayouts : public testing::Test {
 protected:
  using Names = std::vector<std::string>;

  // The images that train, of a new folder with those files. "a.txt=red" has that content.
  Names trained(const Names& files, const std::string& inside = "") {
    root = folder / concat(++folders, "/set");
    for (const std::string& file : files) {
      const std::size_t sign = file.find('=');
      folder.write(concat(folders, "/set/", file.substr(0, sign)),
                   sign == std::string::npos ? "" : file.substr(sign + 1));
    }
    warnings.clear();
    images = list_images(root / inside, warnings);
    Names names;
    for (const ListedImage& image : images) names.push_back(image.name);
    return names;
  }

  std::string caption_among(Names files, const std::string& inside = "images") {
    files.push_back(inside + "/a.png");
    trained(files, inside);
    return images.at(0).training_caption("");
  }

  ScratchFolder folder;
  int folders = 0;
  fs::path root;
  std::vector<ListedImage> images;
  Names warnings;
};

TEST_F(ImageLayouts, ControlsArePairedUnderTheirUsualNames) {
  for (const Names& pair : std::vector<Names>{{"target/a.png", "source/a.png"},
                                              {"target/a_target.png", "input/a_input.png"},
                                              {"images/a.png", "conditioning_images/a_canny.png"},
                                              {"images/a.png", "depth/depth-a.png"},
                                              {"a.png", "_controls/a.depth.jpg"}}) {
    ASSERT_THAT(trained(pair), ElementsAre(pair[0]));
    EXPECT_EQ(images[0].control, root / pair[1]);
  }
  EXPECT_THAT(trained({"a.png", "_controls/a.depth.jpg", "_controls/a.pose.jpg"}), ElementsAre("a.png"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("controls are not used: _controls.")));
}

TEST_F(ImageLayouts, WhatIsSurelyNotTheSubjectIsLeftOutAndNamed) {
  for (const Names& pair : std::vector<Names>{{"img/20_sks ball/a.png", "reg_ball/1_ball/b.png"},
                                              {"a.png", "regularization_images_ball/b.png"},
                                              {"train2017/a.png", "val2017/b.png"},
                                              {"BallTrain/a.png", "BallTest/b.png"},
                                              {"trainset/a.png", "testset/b.png"},
                                              {"a.png", "thumbnails/a.png"},
                                              {"images/a.png", "masks/a_mask.png"}}) {
    EXPECT_THAT(trained(pair), ElementsAre(pair[0]));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(": " + pair[1].substr(0, pair[1].find('/')) + ".")));
  }
  EXPECT_EQ(list_images(root, warnings, root / "masks").at(0).mask, root / "masks/a_mask.png");
  EXPECT_THAT(trained({"a.png", "@eaDir/a.png/THUMB.jpg", "$RECYCLE.BIN/S-1/b.png", "#recycle/c.png"}),
              ElementsAre("a.png"));
}

TEST_F(ImageLayouts, ASuggestiveNameTrainsAndIsNamed) {
  for (const std::string other : {"Reg Smith/b.png", "source/a.png", "poses/a.png", "depth of field/a.png",
                                  "val2017/b.png", "masks/venice_mask.png"}) {
    EXPECT_EQ(trained({"images/a.png", other}).size(), 2) << other;
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("another use: " + other.substr(0, other.find('/')) + ".")));
  }
  EXPECT_EQ(trained({"masks 2020/1.png", "masks 2021/1.png"}).size(), 2);
  EXPECT_EQ(trained({"masks/mask_1.png", "poses/pose_1.png"}).size(), 2);
  EXPECT_EQ(trained({"a.png", "a_depth.png"}).size(), 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("control or mask: a_depth.png.")));
  EXPECT_EQ(
      trained({"10_masks/a.png", "poses/b.png", "test pilots/c.png", "thumbnails/d.png", "x/a.png"}).size(),
      5);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(ImageLayouts, CaptionsAboveTheFolderAreUsedOrNamed) {
  for (const char* file : {R"(train.jsonl={"image": "images/a.png", "text": "red"})",
                           R"(metadata.json={"images/a.png": {"caption": "red"}})", "captions/a.txt=red"}) {
    EXPECT_EQ(caption_among({file, "other.json={\"image\": 1", "sums.csv=a,b\n1,2"}), "red") << file;
    EXPECT_THAT(warnings, IsEmpty());
  }
  EXPECT_EQ(caption_among({"captions/a.txt=red"}, "pictures"), "red");
  for (const char* file : {R"(meta_lat.json={"a": {"caption": "red"}})", "captions/a.txt=red"}) {
    EXPECT_EQ(caption_among({file}, "cats"), "");
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("seems to hold its captions")));
  }
}

TEST_F(ImageLayouts, CaptionsThatAreNotReadAreNamed) {
  for (const std::string name : {"captions.yaml", "a.yaml", "a.md", "a.png.toml", "list.yml"}) {
    trained({"a.png", "config.yaml=steps: 1", "notes.md", name + (name == "list.yml" ? "=a.png: red" : "")});
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(": " + name + ".")));
  }
  EXPECT_EQ(
      caption_among({R"(images/a.json={"caption": "red", "tags": ["x"], "long_caption": "y", "id": 1})"}),
      "red");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("not used: long_caption, tags.")));
  EXPECT_EQ(
      caption_among({R"(images/a.json={"description": "My home", "photoTakenTime": {"timestamp": "1"}})"}),
      "");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("not read: a.json.")));
}

TEST_F(ImageLayouts, MarkupIsReadRefusedOrNamed) {
  EXPECT_EQ(caption_among({"images/a.txt=```json\n{\n\"caption\": \"red\"\n}\n```"}), "red");
  EXPECT_EQ(caption_among({"images/a.txt={red|blue}"}), "red");
  EXPECT_THAT(idle_marks(caption_among({"images/a.txt={\n\"scene\": \"red\"}"})), testing::SizeIs(1));
  caption_among({R"(images/a.txt={\rtf1\ansi red})"});
  EXPECT_THAT(images.at(0).problem, HasSubstr("is an RTF file"));
  for (const std::string mark : {"[TRIGGER]", "{trigger}", "<Trigger>", "{{trigger_word}}"})
    EXPECT_EQ(filled_caption("a " + mark + " here", "sks"), "a sks here");
  EXPECT_THAT(idle_marks("[subject], {class} </p> :| {{best}} <cat-toy>"),
              ElementsAre("[subject]", "{class}", "</p>"));
}

TEST_F(ImageLayouts, DevIsASplitOnlyAtTheStartOfATablesName) {
  for (const auto& [name, count] : {std::pair("flux_dev", 2), {"dev", 1}, {"dev_set", 1}, {"val2017", 1}}) {
    EXPECT_EQ(std::ssize(trained({"a.png", "b.png", "photos.csv=file_name,text\na.png,red",
                                  concat(name, ".csv=file_name,text\nb.png,blue")})),
              count)
        << name;
  }
}

}  // namespace
}  // namespace halftune
