#include <QAbstractSlider>
#include <QImage>
#include <QLabel>

#include "tests/ui/support/desk.h"

namespace halftune {
namespace {

class PreviewsPageTest : public testing::Test {
 protected:
  void SetUp() override {
    desk.open(desk.write_project("steps = 4\nlearning_rate = 0.02\n[checkpoint]\nevery = 2"));
    desk.train_to_the_end();
    desk.click("Previews");
  }

  std::string tried(const std::string& name) {
    const fs::path file = previews() / name;
    desk.click("Draw");
    wait_until(name, [&] { return fs::exists(file); });
    desk.wait_for(name.c_str());
    return read_file(file);
  }

  fs::path previews() const { return desk.home / "robot/output/previews"; }

  Desk desk;
};

TEST_F(PreviewsPageTest, ATryRepeatsThePreviewAndObeysStrengthSeedAndPrompt) {
  const std::string before = read_file(previews() / "robot-000000-1.png");
  const std::string after = read_file(previews() / "robot-000004-1.png");
  ASSERT_TRUE(before != after);
  desk.type("Strength", "0");
  EXPECT_TRUE(tried("robot-try-4.png") == before);
  desk.type("Prompt", "a cat");
  desk.type("Seed to try", "43");
  EXPECT_TRUE(tried("robot-try-4-2.png") == read_file(previews() / "robot-000000-2.png"));
  desk.type("Strength", "1");
  desk.pick("Saved step", "Saved step 2");
  EXPECT_TRUE(tried("robot-try-2.png") != read_file(previews() / "robot-000000-2.png"));
}

TEST_F(PreviewsPageTest, TheDividerUncoversTheFirstPreview) {
  desk.wait_for_rows("Previews by prompt and step", 3);
  auto* viewer = desk.find<QAbstractSlider>("Before and after");
  const auto middle_with_divider_at = [&](int place) {
    viewer->setValue(place);
    const QImage picture = viewer->grab().toImage();
    return picture.copy(QRect(picture.rect().center(), QSize(60, 60)));
  };
  wait_until("two pictures", [&] {
    return middle_with_divider_at(viewer->minimum()) != middle_with_divider_at(viewer->maximum());
  });
  desk.click("Show at full size");
  EXPECT_EQ(desk.find<QLabel>("Full size")->pixmap().width(), 512);
}

TEST_F(PreviewsPageTest, CopiesToComfyUIAndReplacesNothing) {
  const fs::path theirs = desk.home.write("ComfyUI/models/loras/robot-step4.safetensors", "theirs");
  desk.click("Copy to ComfyUI");
  desk.answer_file_dialog(desk.home / "robot");
  desk.wait_for("has no models/loras folder");
  desk.click("Choose another folder");
  desk.answer_file_dialog(desk.home / "ComfyUI");
  desk.wait_for("loras/robot-step4-2.safetensors");
  desk.pick("Saved step", "Saved step 2");
  desk.click("Copy to ComfyUI");
  desk.wait_for("loras/robot-step2.safetensors");
  EXPECT_EQ(read_file(theirs), "theirs");
  EXPECT_GT(fs::file_size(theirs.parent_path() / "robot-step2.safetensors"), 10'000);
}

}  // namespace
}  // namespace halftune
