#include <QApplication>
#include <QClipboard>
#include <QLineEdit>
#include <QProgressBar>

#include "formats/gguf.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

class ModelExportTest : public testing::Test {
 protected:
  void SetUp() override {
    const fs::path project = desk.write_text_project();
    // The run's own exports are then of no use to a merge.
    write_atomically(
        project, replace_all(read_file(project), "[[dataset]]\n", "[[dataset]]\nsystem = \"Be brief.\"\n") +
                     "format = \"gguf\"\n");
    desk.open(project);
    desk.train_to_the_end();
    desk.click("See the results");
    fs::create_directory(folder);
  }

  void export_to(const fs::path& file) {
    desk.click("Export for Ollama…");
    desk.answer_file_dialog(file);
  }

  Desk desk;
  const fs::path folder = desk.home / "my models";
};

TEST_F(ModelExportTest, OneButtonWritesTheModelAndShowsTheCommand) {
  export_to(folder / "Boxes.gguf");
  desk.wait_for("Exported to ~/my models/Boxes.gguf");
  const QString command = "ollama create boxes -f '" + to_qt(folder / "Modelfile") + "'";
  EXPECT_EQ(desk.find<QLineEdit>("Ollama command")->text(), command);
  desk.click("Copy the command");
  EXPECT_EQ(QApplication::clipboard()->text(), command);
  EXPECT_THAT(read_file(folder / "Modelfile"), testing::HasSubstr("\nSYSTEM \"Be brief.\"\n"));

  const auto merged_headless = [&](const fs::path& out, const QStringList& more) {
    run_headless(QStringList{"merge", "--model", to_qt(desk.home / "tiny-llama"), "--out", to_qt(out)} +
                 more);
    return fingerprint(read_gguf(out).tensors);
  };
  const QString adapter = to_qt(desk.home / "adapter");
  run_headless({"export", to_qt(desk.home / "boxes"), "--format", "peft", "--out", adapter});
  const std::string written = fingerprint(read_gguf(folder / "Boxes.gguf").tensors);
  EXPECT_EQ(written, merged_headless(desk.home / "tuned.gguf", {"--adapter", adapter}));
  EXPECT_NE(written, merged_headless(desk.home / "base.gguf", {}));
}

TEST_F(ModelExportTest, ACancelledOrFailedExportLeavesNothing) {
  // The LoRA still fits, and the export takes long enough to be cancelled.
  write_tiny_language_model(desk.home / "tiny-llama", 200'000);
  export_to(folder / "boxes.gguf");
  desk.find<QProgressBar>("Export progress");
  desk.click("Cancel the export");
  desk.find<QWidget>("Export for Ollama…");
  EXPECT_TRUE(fs::is_empty(folder));

  fs::remove(desk.home / "tiny-llama/model.safetensors");
  export_to(folder / "boxes.gguf");
  desk.wait_for("tiny-llama: ");
  EXPECT_TRUE(fs::is_empty(folder));
  write_tiny_language_model(desk.home / "tiny-llama");
  desk.click("Try again");
  desk.answer_file_dialog(folder / "boxes.gguf");
  desk.wait_for("Exported to ~/my models/boxes.gguf");
  for (const auto& entry : fs::directory_iterator(desk.home / "boxes/output"))
    EXPECT_THAT(entry.path().filename().string(), testing::Not(testing::StartsWith(".halftune-")));
}

}  // namespace
}  // namespace halftune
