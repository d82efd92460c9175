#include <QImage>
#include <QTest>

#include "data/images/edits_file.h"
#include "project/duplicate.h"
#include "tests/ui/support/dataset_page_test.h"

namespace halftune {
namespace {

class ImageEditing : public DatasetPageTest {
 protected:
  void open_the_second_large() {
    desk.open(project);
    desk.click_row("Images", 1);
    desk.wait_for("64×64 → 64×64");
    desk.press(Qt::Key_Return);
    desk.wait_for("2 of 12");
  }

  ImageEdit saved_edit() const {
    desk.wait_until_saved();
    return read_edits(load_project(project).settings.datasets.front().edits)["02-beach.png"];
  }

  // In fractions of the square image, from its middle.
  void drag(QPointF from, QPointF to) {
    auto* canvas = desk.find<QWidget>("Large image");
    const auto place = [canvas](QPointF part) {
      return canvas->rect().center() + (part * (std::min(canvas->width(), canvas->height()) - 20)).toPoint();
    };
    QTest::mousePress(canvas, Qt::LeftButton, {}, place(from));
    QTest::mouseMove(canvas, place(to));
    QTest::mouseRelease(canvas, Qt::LeftButton, {}, place(to));
  }
};

TEST_F(ImageEditing, ACropAndAMaskAreDrawnKeptWithTheProjectAndLeaveTheFileAlone) {
  const std::string original = read_file(file("02-beach.png"));
  open_the_second_large();
  wait_until("a tall editor",
             [&] { return desk.find<QWidget>("Caption")->height() > desk.window->height() / 2; });
  desk.click("Crop");
  drag({-0.25, -0.25}, {0.25, 0.375});
  EXPECT_EQ(saved_edit().cutout.area, (Area{16, 16, 32, 40}));
  desk.screenshot("dataset-crop");
  desk.click("Mask");
  drag({-0.125, 0}, {0.125, 0});
  desk.click("Rotate right");
  desk.screenshot("dataset-mask");
  const ImageEdit edit = saved_edit();
  EXPECT_EQ(edit.cutout.quarter_turns, 1);
  const Image mask =
      load_edited_mask({}, MaskChannel::brightness, {64, 64}, {{64, 64}}, {{{64, 64}}, edit.strokes});
  EXPECT_EQ(mask.rgb[3UL * (32 * 64 + 32)], 0);
  EXPECT_EQ(mask.rgb[3UL * (20 * 64 + 32)], 255);
  EXPECT_EQ(read_file(file("02-beach.png")), original);

  desk.open_window();
  desk.open(project);
  desk.click_row("Images", 1);
  desk.wait_for("40×32 → ");
  EXPECT_TRUE(desk.shows("cropped · rotated") && desk.shows("masked"));
  desk.pick("Which images to show", "Cropped or masked");
  desk.wait_for_rows("Images", 1);
}

TEST_F(ImageEditing, KeysCropCaptionAndGoOnAndUndoTakesTheCropBack) {
  desk.keyboard_only = true;
  open_the_second_large();
  desk.press(Qt::Key_C);
  desk.press(Qt::Key_Left, Qt::ShiftModifier);
  EXPECT_EQ(saved_edit().cutout.area, (Area{0, 0, 62, 64}));
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_TRUE(saved_edit().changes_nothing());
  desk.press(Qt::Key_Escape);
  desk.press(Qt::Key_Return);
  QTest::keyClicks(desk.window->focusWidget(), ", calm");
  desk.press(Qt::Key_Return);
  desk.wait_for("3 of 12");
  EXPECT_EQ(saved_caption("02-beach"), "a robot on the beach, calm\n");
  desk.press(Qt::Key_Escape);
  desk.press(Qt::Key_Escape);
  EXPECT_TRUE(desk.find<QListView>("Images")->hasFocus());
}

TEST_F(ImageEditing, ADuplicatedProjectHasEditsOfItsOwn) {
  open_the_second_large();
  desk.press(Qt::Key_R);
  desk.wait_until_saved();
  const fs::path original = std::exchange(project, duplicate_project(project, desk.home / "copy"));
  open_the_second_large();
  desk.wait_for("rotated");
  desk.press(Qt::Key_R);
  EXPECT_EQ(saved_edit().cutout.quarter_turns, 2);
  project = original;
  EXPECT_EQ(saved_edit().cutout.quarter_turns, 1);
}

TEST_F(ImageEditing, ANearDuplicateAndABlurredImageAreMarked) {
  const fs::path photos = shared_data("images/dreambooth/dog");
  SKIP_WITHOUT(photos);
  const QImage photo(to_qt(photos / "00.jpg"));
  fs::copy_file(photos / "00.jpg", file("a.jpg"));
  ASSERT_TRUE(photo.scaledToWidth(photo.width() / 2, Qt::SmoothTransformation).save(to_qt(file("b.jpg"))));
  ASSERT_TRUE(QImage(to_qt(photos / "02.jpg"))
                  .scaledToWidth(24, Qt::SmoothTransformation)
                  .scaledToWidth(512, Qt::SmoothTransformation)
                  .save(to_qt(file("c.png"))));
  desk.open(project);
  desk.pick("Which images to show", "Duplicates");
  desk.wait_for("It is nearly the same image as a.jpg");
  EXPECT_EQ(name_in_row(0), "b.jpg");
  desk.pick("Which images to show", "Blurred");
  desk.wait_for("It is blurred");
  EXPECT_EQ(name_in_row(0), "c.png");
  desk.pick("Which images to show", "With warnings");
  desk.screenshot("dataset-badges");
}

}  // namespace
}  // namespace halftune
