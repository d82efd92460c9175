#include <QImage>
#include <QListView>
#include <QTextEdit>

#include "data/images/edits_file.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

// With the keyboard alone.
class WholeJob : public testing::Test {
 protected:
  WholeJob() { desk.keyboard_only = true; }

  void choose(const QString& control, const fs::path& path) {
    desk.click(control);
    desk.answer_file_dialog(path);
  }

  Desk desk;
};

TEST_F(WholeJob, FromBarePhotosByCaptioningCroppingTrainingAndTheGridToTheExport) {
  const fs::path captioner = to_path(qEnvironmentVariable("CAPTIONER"));
  SKIP_WITHOUT(captioner);
  const fs::path photos = desk.home / "robots";
  fs::create_directory(photos);
  for (const fs::path& image : image_files(resource_path("demo/pictures"), {}, {})) fs::copy(image, photos);
  choose("Choose a model", resource_path("demo/base.safetensors"));
  choose("Choose your images", photos);
  desk.click("Pet or object");
  desk.screenshot("start");
  desk.click("Create project");

  desk.wait_for("12 without a caption");
  desk.click("Caption…");
  desk.pick("Captioner", "A model in a folder");
  desk.enter("Captioner's folder", to_qt(captioner));
  desk.wait_for("Captioned 12 images.");
  desk.screenshot("dataset");
  desk.click_row("Images", 0);
  desk.press(Qt::Key_C);
  desk.press(Qt::Key_Minus);
  desk.wait_for("cropped");
  desk.screenshot("dataset-large");

  desk.click("Next: settings");
  desk.enter("Rank", "4");
  desk.enter("Steps", "4");
  desk.screenshot("settings");
  desk.show_setting("checkpoint.every");
  desk.enter("Checkpoint interval", "2");
  desk.show_setting("preview.steps");
  desk.enter("Sampling steps", "2");
  desk.wait_for("Ready");
  desk.click("Start training");
  desk.wait_for("Training has finished");
  const Settings trained = desk.studio->run.log().project.settings;
  EXPECT_TRUE(read_edits(trained.datasets.front().edits).at("01-meadow.png").cutout.area);
  EXPECT_THAT(read_file(photos / "01-meadow.txt"), testing::StartsWith("ohwx, "));
  EXPECT_EQ(read_file(photos / "01-meadow.png"), read_file(resource_path("demo/pictures/01-meadow.png")));

  desk.click("See the results");
  desk.click("Grid tab");
  desk.enter("Strengths of the grid", "0.5, 1");
  desk.find<QWidget>("Save the contact sheet");
  desk.click_row("Grid by strength and step", 0);
  choose("Export…", desk.home / "mine.safetensors");
  desk.wait_for("Exported to");
  EXPECT_EQ(fingerprint(read_safetensors(desk.home / "mine.safetensors").tensors),
            fingerprint(read_safetensors(desk.studio->run.log().checkpoints.at(2).exported).tensors));
}

TEST_F(WholeJob, FromConversationsByTrainingAndChatToAGguf) {
  desk.click("Language model");
  choose("Choose a model", write_tiny_language_model(desk.home / "tiny-llama"));
  desk.click("Choose your text");
  desk.choose_in_menu("A file…");
  desk.answer_file_dialog(desk.home.write("boxes.jsonl", box_chats(20)));
  desk.screenshot("text-start");
  desk.click("Create project");

  desk.wait_for("20 examples");
  EXPECT_THAT(desk.find<QTextEdit>("Conversation")->toPlainText().toStdString(),
              testing::AllOf(testing::HasSubstr("What is in box"), testing::Not(testing::HasSubstr("<|"))));
  desk.enter("System message", "Be brief.");
  wait_until("the system message",
             [&] { return desk.find<QTextEdit>("Conversation")->toPlainText().contains("Be brief."); });
  desk.screenshot("text-dataset");
  desk.click("Raw tokens");
  desk.wait_for("<|im_start|>system");

  desk.click("Next: settings");
  desk.enter("Steps", "20");
  desk.enter("Learning rate", "0.02");
  desk.screenshot("text-settings");
  desk.show_setting("preview.max_tokens");
  desk.enter("Preview length", "12");
  desk.wait_for("Ready");
  desk.click("Start training");
  desk.wait_for("Training has finished");
  desk.screenshot("text-training");

  desk.click("See the results");
  desk.enter("Prompt", "What is in box 3?");
  desk.wait_for("Your try of step 20");
  desk.find<QWidget>("Generate");
  EXPECT_NE(desk.find<QLabel>("Tuned answer")->text(), desk.find<QLabel>("Base answer")->text());
  choose("Export for Ollama…", desk.home / "boxes.gguf");
  desk.wait_for("Exported to ~/boxes.gguf");
  desk.screenshot("text-results");
  EXPECT_TRUE(read_gguf(desk.home / "boxes.gguf").tensors.contains("token_embd.weight"));
  EXPECT_THAT(read_file(desk.home / "Modelfile"), testing::HasSubstr("SYSTEM \"Be brief.\""));
}

TEST_F(WholeJob, AFullFineTuneOfALanguageModelIsTriedAndExported) {
  const fs::path project = desk.write_text_project("steps = 4\nlearning_rate = 0.01");
  write_atomically(project, "task = \"full\"\n" + read_file(project));
  desk.open(project);
  desk.click("Settings");
  desk.wait_for("Ready");
  desk.screenshot("text-full-settings");
  desk.click("Start training");
  desk.wait_for("Training has finished");
  desk.click("See the results");
  desk.enter("Prompt", "What is in box 3?");
  desk.wait_for("Your try of step 4");
  desk.find<QWidget>("Generate");
  EXPECT_FALSE(desk.find<QLabel>("Tuned answer")->text().isEmpty());
  EXPECT_FALSE(desk.shows("Export PEFT…"));
  desk.screenshot("text-full-results");
  choose("Export…", desk.home / "whole");
  desk.wait_for("Exported to ~/whole");
  EXPECT_TRUE(fs::exists(desk.home / "whole/model.safetensors"));
  choose("Export for Ollama…", desk.home / "boxes.gguf");
  desk.wait_for("Exported to ~/boxes.gguf");
  EXPECT_TRUE(read_gguf(desk.home / "boxes.gguf").tensors.contains("token_embd.weight"));
}

}  // namespace
}  // namespace halftune
