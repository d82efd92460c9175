#include <QComboBox>

#include "tests/ui/support/dataset_page_test.h"

namespace halftune {
namespace {

class Captioning : public DatasetPageTest {
 protected:
  void choose_the_model() {
    desk.pick("Captioner", "A model in a folder");
    desk.type("Captioner's folder", to_qt(captioner));
  }

  const fs::path captioner = to_path(qEnvironmentVariable("CAPTIONER"));
};

TEST_F(Captioning, AModelsSizeIsShownBeforeItIsDownloaded) {
  open_without_two_captions();
  EXPECT_EQ(desk.find<QComboBox>("Captioner")->currentText(), "SmolVLM (493.0 MiB to download)");
  desk.screenshot("caption-dialog");
  desk.click("Download 493.0 MiB and caption 2 images");
  desk.wait_for("HF_HUB_OFFLINE forbids");
  EXPECT_FALSE(fs::exists(file("02-beach.txt")));
}

TEST_F(Captioning, AModelReplacesCaptionsOnlyOnRequestAndCanBeUndone) {
  SKIP_WITHOUT(captioner);
  const std::string own = read_file(file("01-meadow.txt"));
  desk.home.write("robot/pictures/broken.png", "not an image");
  open_without_two_captions();
  choose_the_model();
  desk.click("Caption 2 images");
  desk.wait_for("Captioned 2 images. Skipped, as damaged: broken.png.");
  const std::string written = saved_caption("02-beach");
  EXPECT_THAT(written, testing::StartsWith("sks, "));
  EXPECT_EQ(saved_caption("01-meadow"), own);

  desk.click("Caption…");
  desk.click("Replace 12 existing captions");
  desk.click("Caption 12 images");
  desk.wait_for("Captioned 12 images.");
  EXPECT_THAT(saved_caption("01-meadow"), testing::StartsWith("sks, "));
  desk.click("Undo the captions");
  EXPECT_EQ(trim(saved_caption("01-meadow")), trim(own));
  EXPECT_EQ(saved_caption("02-beach"), written);
}

TEST_F(Captioning, AModelSeesTheCropAndNotTheWholeImage) {
  SKIP_WITHOUT(captioner);
  fs::copy_file(file("02-beach.png"), file("03-night.png"), fs::copy_options::overwrite_existing);
  open_without_two_captions();
  desk.click("Cancel");
  desk.click_row("Images", 1);
  desk.wait_for("64×64 → ");
  desk.press(Qt::Key_C);
  for (int time = 0; time < 20; ++time) desk.press(Qt::Key_Minus);
  desk.wait_for("cropped");
  desk.click("Caption…");
  choose_the_model();
  desk.click("Caption 2 images");
  desk.wait_for("Captioned 2 images.");
  EXPECT_NE(saved_caption("02-beach"), saved_caption("03-night"));
}

TEST_F(Captioning, AProgramThatFailsKeepsTheCaptionsSoFar) {
  open_without_two_captions();
  desk.enter("Captioning command",
             script(R"(case "$1" in *night*) echo "too dark" >&2; exit 1;; esac; basename "$1")"));
  desk.wait_for("failed on 03-night.png. too dark");
  EXPECT_EQ(saved_caption("02-beach"), "02-beach.png\n");
  desk.click("Caption…");
  desk.enter("Captioning command", "no-such-captioner");
  desk.wait_for("cannot be started");
  desk.click("Caption…");
  desk.enter("Captioning command", script("echo \"$1 stars\"") + " bright {}");
  wait_until("the caption", [&] { return fs::exists(file("03-night.txt")); });
  EXPECT_EQ(saved_caption("03-night"), "bright stars\n");
}

TEST_F(Captioning, StopEndsAProgramThatHangsAndContinueGoesOn) {
  open_without_two_captions();
  const fs::path mark = desk.home / "pid";
  desk.enter("Captioning command", script(concat("[ -e ", mark, " ] && exec echo seen; echo $$ >", mark,
                                                 ".new; mv ", mark, ".new ", mark, "; exec sleep 600")));
  wait_until("the program", [&] { return fs::exists(mark); });
  desk.click("Stop captioning");
  wait_until("its end", [&] { return !fs::exists(concat("/proc/", trim(read_file(mark)))); });
  EXPECT_FALSE(fs::exists(file("02-beach.txt")));
  desk.click("Continue");
  desk.wait_for("Captioned 2 images.");
  EXPECT_EQ(saved_caption("03-night"), "seen\n");
}

}  // namespace
}  // namespace halftune
