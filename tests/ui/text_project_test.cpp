#include <nlohmann/json.hpp>

#include <QComboBox>
#include <QLabel>
#include <QPlainTextEdit>
#include <QTreeWidget>
#include <cmath>
#include <future>

#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class TextProjectTest : public testing::Test {
 protected:
  void expect_no_word_of_images() const {
    for (const char* word : {"images", "aption", "Trigger", "ComfyUI", "unet", "vae"})
      EXPECT_FALSE(desk.shows(word)) << word;
  }

  std::vector<std::string> choices_of(const QString& name) {
    const auto* box = desk.find<QComboBox>(name);
    std::vector<std::string> choices(box->count());
    for (int index = 0; index < box->count(); ++index) choices[index] = box->itemText(index).toStdString();
    return choices;
  }

  QString charted(const QString& title, double step) {
    return dynamic_cast<Chart*>(desk.find<QWidget>(title)->parentWidget())->readout(step);
  }

  // Base and tuned.
  std::pair<QString, QString> shown_answers() {
    return {desk.find<QLabel>("Base answer")->text(), desk.find<QLabel>("Tuned answer")->text()};
  }

  std::pair<QString, QString> logged_answers(std::int64_t step, std::size_t prompt) const {
    const PreviewEvent& preview = desk.studio->run.log().previews.at(step).at(prompt);
    return {to_qt(*preview.base_text).trimmed(), to_qt(*preview.text).trimmed()};
  }

  std::pair<QString, QString> tried_answers() {
    if (desk.shows("Your try of step")) desk.click("New chat");
    desk.click("Generate");
    desk.find<QWidget>("Generate");
    desk.wait_for("Your try of step");
    return shown_answers();
  }

  Settings saved_settings() const {
    desk.wait_until_saved();
    return load_project(desk.studio->document.project().file).settings;
  }

  void put_in_hub_cache(const std::string& name) const {
    const std::string commit(40, 'a');
    const fs::path repository = desk.home / ("hub/models--" + name);
    write_tiny_language_model(repository / "snapshots" / commit);
    write_atomically(repository / "refs/main", commit);
  }

  void train_briefly(const std::string& last_lines = "") {
    const fs::path project = desk.write_text_project(
        "steps = 8\nlearning_rate = 0.02\n[checkpoint]\nevery = 4\n[validation]\nshare = 0.1");
    write_atomically(project, read_file(project) + last_lines);
    desk.open(project);
    desk.train_to_the_end();
  }

  Desk desk;
};

TEST_F(TextProjectTest, FromANewProjectToItsExportsAndHistory) {
  const fs::path chats = desk.home.write("boxes.jsonl", box_chats(40));
  desk.click("Language model");
  desk.click("Choose a model");
  desk.answer_file_dialog(write_tiny_language_model(desk.home / "tiny-llama"));
  desk.click("Choose your text");
  desk.choose_in_menu("A file…");
  desk.answer_file_dialog(chats);
  desk.wait_for("Llama, 37,216 parameters");
  expect_no_word_of_images();
  desk.click("Create project");

  desk.wait_for("40 examples · 4 for validation");
  expect_no_word_of_images();
  desk.click("Next: settings");
  desk.show_section("All settings");
  desk.enter("Steps", "30");
  desk.enter("Learning rate", "0.02");
  desk.enter("Preview length", "12");
  desk.wait_for("Ready");
  desk.wait_for("40; 4 for validation");
  expect_no_word_of_images();
  desk.train_to_the_end();

  const RunLog& log = desk.studio->run.log();
  ASSERT_EQ(log.finished->status, Outcome::completed) << log.finished->error;
  EXPECT_LT(log.validations.perplexity.back(), log.validations.perplexity.front() / 2);
  const QString perplexity = charted("Validation perplexity", 30);
  desk.click("Gradients and rate panel");
  const QString rate = charted("Tokens a second", 30);
  EXPECT_TRUE(perplexity.contains(readable_number(std::exp(log.validations.loss.back()))));
  EXPECT_TRUE(rate.contains(readable_number(log.metrics.tokens_per_second.back())));
  EXPECT_TRUE(desk.shows("tokens/s"));
  const auto answers = logged_answers(30, log.previews.at(30).size() - 1);
  EXPECT_NE(answers.first, answers.second);
  EXPECT_EQ(shown_answers(), answers);
  expect_no_word_of_images();

  desk.click("See the results");
  desk.click("Export PEFT…");
  desk.answer_file_dialog(desk.home / "mine");
  desk.wait_for("Exported to ~/mine");
  EXPECT_TRUE(fs::exists(desk.home / "mine/adapter_config.json"));
  desk.click("Export GGUF…");
  desk.answer_file_dialog(desk.home / "small.gguf");
  desk.wait_for("Exported to ~/small.gguf");
  EXPECT_EQ(read_file(desk.home / "small.gguf").substr(0, 4), "GGUF");
  expect_no_word_of_images();

  desk.open_window();
  desk.click("History");
  const auto* facts = desk.find<QTreeWidget>("Run settings");
  EXPECT_EQ(facts->findItems("Validation perplexity", Qt::MatchExactly).size(), 1);
  EXPECT_EQ(facts->findItems("Aspect buckets", Qt::MatchExactly).size(), 0);
  desk.pick("Measure", "Validation perplexity");
  wait_until("the curve", [&] { return charted("Validation perplexity", 30).contains("boxes (#1)"); });
  desk.click("Open");
  desk.wait_for("Finished 30 steps");
  EXPECT_EQ(charted("Validation perplexity", 30), perplexity);
  EXPECT_EQ(charted("Tokens a second", 30), rate);
  EXPECT_EQ(shown_answers(), answers);
}

TEST_F(TextProjectTest, DroppedTextOrALanguageModelTurnsTheStartPageToText) {
  desk.home.write("notes/gems.md", "They are red.");
  desk.drop("Choose your images", desk.home / "notes");
  desk.wait_for("1 file, 13 ");
  expect_no_word_of_images();
  desk.drop("Choose a model", resource_path("demo/base.safetensors"));
  desk.wait_for("notes: holds no images");
  desk.drop("Choose a model", write_tiny_language_model(desk.home / "tiny-llama") / "config.json");
  desk.wait_for("1 file, 13 ");
  expect_no_word_of_images();

  desk.drop("Choose your text", desk.home.write("bad.jsonl", box_chats(2) + "{]\n"));
  desk.wait_for("bad.jsonl");
  desk.click("Create project");
  desk.wait_for("bad.jsonl, line 3");
}

TEST_F(TextProjectTest, AModelNamedByIdIsDownloadedAndKeepsItsId) {
  desk.type("Hugging Face id", "tiny");
  desk.click("Fetch");
  desk.wait_for("is an owner and a name");
  desk.enter("Hugging Face id", "https://huggingface.co/datasets/someone/tiny");
  desk.wait_for("is not a model's page");
  desk.enter("Hugging Face id", "https://huggingface.co/someone/tiny/tree/main");
  desk.wait_for("HF_HUB_OFFLINE forbids a download");

  std::promise<void> progress_seen;
  desk.download = [this, seen = progress_seen.get_future().share()](const ModelSettings&, const auto& report,
                                                                    const std::stop_token&) {
    report({"downloading", 3, 8});
    seen.wait();
    put_in_hub_cache("someone--tiny");
  };
  desk.press(Qt::Key_Return);
  desk.wait_for("Downloading: 3 of 8 MiB");
  progress_seen.set_value();
  desk.drop("Choose your text", desk.home.write("boxes.jsonl", box_chats(5)));
  desk.click("Create project");
  desk.wait_for("5 examples");
  EXPECT_EQ(saved_settings().model.path, "someone/tiny");
}

TEST_F(TextProjectTest, AModelWithNoChatTemplateTakesAChosenOne) {
  const fs::path model = write_tiny_language_model(desk.home / "tiny-llama");
  write_atomically(model / "tokenizer_config.json",
                   R"({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"})");
  desk.drop("Choose a model", model);
  desk.drop("Choose your text", desk.home.write("boxes.jsonl", box_chats(5)));
  desk.click("Create project");
  desk.wait_for("model.chat_template");
  desk.pick("Chat template", "alpaca");
  desk.click("Create project");
  desk.click("Raw tokens");
  desk.wait_for("### Response:");
  EXPECT_EQ(saved_settings().model.chat_template, ChatTemplate::alpaca);
}

TEST_F(TextProjectTest, TheTextDemoTrainsAtOneClick) {
  put_in_hub_cache("HuggingFaceTB--SmolLM2-135M-Instruct");
  desk.click("Try the text demo");
  desk.wait_for("Training has finished. Your LoRA is ~/Halftune/text-demo/output/cook");
  desk.wait_for("How do I make pancakes?");
}

TEST_F(TextProjectTest, TheSettingsTakeFilesFoldersAndLineBreaks) {
  desk.open(desk.write_text_project());
  desk.click("Settings");
  desk.show_section("All settings");
  EXPECT_THAT(choices_of("Export format"), ElementsAre("the usual: peft", "peft", "gguf"));
  desk.type("Prefix", " Note: ");
  desk.press(Qt::Key_Return);
  desk.find<QPlainTextEdit>("Preview prompts")->appendPlainText("Third");
  desk.click("Choose: Data");
  desk.choose_in_menu("A file…");
  desk.answer_file_dialog(desk.home.write("other.jsonl", box_chats(3)));
  desk.click("Choose: Start from");
  desk.choose_in_menu("A folder…");
  desk.answer_file_dialog(desk.home.write("adapter/adapter_config.json", "{}").parent_path());
  desk.click("Add more text…");
  desk.choose_in_menu("A folder…");
  desk.answer_file_dialog(desk.home.write("notes/gems.md", "They are red.").parent_path());
  desk.click("Queue");

  const Settings settings = saved_settings();
  EXPECT_EQ(settings.datasets.at(0).prefix, " Note: \n");
  EXPECT_EQ(settings.datasets.at(0).path, desk.home / "other.jsonl");
  EXPECT_EQ(settings.datasets.at(1).path, desk.home / "notes");
  EXPECT_EQ(settings.adapter.init_from, desk.home / "adapter");
  EXPECT_THAT(settings.preview.prompts, ElementsAre("What is in box 1?", "Two\nlines", "Third"));
  EXPECT_THAT(choices_of("Setting to vary"), testing::AllOf(testing::Contains("Sequence length"),
                                                            testing::Not(testing::Contains("Resolution"))));
}

TEST_F(TextProjectTest, AnotherKindOfModelChangesThePagesAndLeavesStraySettingsInReach) {
  desk.open(desk.write_project());
  desk.click("Settings");
  desk.enter("Model", to_qt(write_tiny_language_model(desk.home / "tiny-llama")));
  desk.wait_for("It has no effect on this model.");
  EXPECT_THAT(desk.studio->library.images(), testing::IsEmpty());
  desk.enter("Trigger words", "");
  EXPECT_FALSE(desk.shows("Trigger words"));
  desk.click("Undo");
  desk.click("Undo");
  desk.wait_for("12, in 1 bucket");
  desk.click("Dataset");
  desk.wait_for_rows("Images", 12);
}

TEST_F(TextProjectTest, ATryRepeatsThePreviewAndObeysItsInputsEvenInARunThatExportsGguf) {
  train_briefly("format = \"gguf\"\n");
  desk.click("Results");
  desk.click_row("Previews by prompt and step", 0);
  desk.wait_for("Before training");
  EXPECT_EQ(shown_answers(), logged_answers(0, 0));
  desk.click_row("Previews by prompt and step", 2);
  desk.press(Qt::Key_Right);
  const auto [base, tuned] = logged_answers(8, 1);
  ASSERT_NE(base, tuned);
  EXPECT_EQ(shown_answers(), std::pair(base, tuned));
  EXPECT_EQ(tried_answers(), std::pair(base, tuned));
  desk.type("Strength", "0");
  EXPECT_EQ(tried_answers(), std::pair(base, base));

  desk.type("Temperature", "5");
  EXPECT_NE(tried_answers().second, base);
  desk.type("Top p", "0.0001");
  EXPECT_EQ(tried_answers().second, base);
  desk.type("Preview length", "1");
  EXPECT_LT(tried_answers().second.size(), base.size());
}

TEST_F(TextProjectTest, ATryHasTheSystemMessageOfThePreview) {
  const fs::path project = desk.write_text_project();
  write_atomically(project,
                   replace_all(read_file(project), "[[dataset]]\n", "[[dataset]]\nsystem = \"Be brief.\"\n"));
  desk.open(project);
  desk.train_to_the_end();
  desk.click("Results");
  desk.wait_for("Be brief.");
  EXPECT_EQ(tried_answers(), logged_answers(4, 0));
  desk.type("System message", "You count the gems in boxes, and talk at length.");
  EXPECT_NE(tried_answers(), logged_answers(4, 0));
}

TEST_F(TextProjectTest, ARunThatTheHistoryLacksStillHasItsAnswers) {
  train_briefly();
  const auto answers = logged_answers(8, 1);
  desk.close_window();
  fs::remove_all(desk.home / "data");
  desk.open_window();
  desk.open(desk.home / "boxes/project.toml");
  desk.wait_for("This run is not in the history");
  EXPECT_TRUE(desk.shows("Finished 8 steps"));
  desk.wait_for("Two\nlines");
  EXPECT_EQ(shown_answers(), answers);
}

TEST_F(TextProjectTest, TheCommandLineReportsWhatTheWindowAndTheQueueRecorded) {
  train_briefly();
  const RunLog log = desk.studio->run.log();
  run_headless({"queue", "add", to_qt(log.project.file), "--set", "train.pack=true"});
  run_headless({"queue", "run"});

  const auto shown = nlohmann::json::parse(run_headless({"runs", "show", "1", "--json"}));
  EXPECT_EQ(shown["medium"], "text");
  EXPECT_EQ(shown["perplexity"], log.validations.perplexity.back());
  EXPECT_EQ(shown["validation"].back()["perplexity"], log.validations.perplexity.back());
  EXPECT_NEAR(shown["tokens_per_second"], *log.tokens_per_second(), 1e-3);
  EXPECT_EQ(shown["previews"].back()["text"], *log.previews.at(8).back().text);
  EXPECT_THAT(run_headless({"runs", "show", "2"}),
              testing::AllOf(HasSubstr("boxes-v2"), HasSubstr("Tokens a second"), HasSubstr("  tuned  ")));
  EXPECT_THAT(
      run_headless({"runs", "compare", "1", "2"}),
      testing::AllOf(testing::ContainsRegex("Perplexity +[0-9.]+ +[0-9.]+\n"), HasSubstr("train.pack")));
}

}  // namespace
}  // namespace halftune
