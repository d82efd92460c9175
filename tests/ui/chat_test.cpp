#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <QApplication>
#include <QLabel>
#include <QLineEdit>
#include <QProcess>

#include "device/host_allocator.h"
#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

class ChatTest : public testing::Test {
 protected:
  void train(const std::string& data = "") {
    const fs::path project =
        desk.write_text_project("steps = 8\nlearning_rate = 0.02\n[checkpoint]\nevery = 4");
    if (!data.empty()) desk.home.write("boxes/chats.jsonl", data);
    desk.open(project);
    desk.train_to_the_end();
    desk.click("Results");
    desk.wait_for("Tuned, at step 8");
  }

  void say(const QString& message) {
    desk.enter("Prompt", message);
    desk.find<QWidget>("Generate");
  }

  QStringList answers(const QString& name) const {
    QStringList texts;
    for (const QLabel* answer : desk.window->findChildren<QLabel*>()) {
      if (answer->isVisible() && answer->accessibleName() == name) texts << answer->text();
    }
    return texts;
  }

  static QStringList replies_of_the_command(const QStringList& messages, const QStringList& flags) {
    QProcess program;
    program.start(QCoreApplication::applicationDirPath() + "/halftune",
                  QStringList{"chat", "--json", "--max-tokens", "12"} + flags);
    program.write(messages.join('\n').toUtf8());
    program.closeWriteChannel();
    program.waitForFinished(120'000);
    QStringList replies;
    while (program.canReadLine()) {
      const auto event = nlohmann::json::parse(program.readLine().toStdString());
      if (event["event"] == "reply") replies << to_qt(event["text"].get<std::string>()).trimmed();
    }
    return replies;
  }

  Desk desk;
};

TEST_F(ChatTest, BothModelsRememberAsTheCommandDoesAlsoAfterGivingTheirMemoryBack) {
  train();
  const QStringList messages = {"What is in box 1?", "<b>And</b> in box 2?", "What is in box 1?"};
  const std::int64_t unloaded = live_host_tensor_bytes();
  say(messages[0]);
  EXPECT_EQ(desk.find<QLineEdit>("Prompt")->text(), "");
  desk.press(Qt::Key_Return);
  say(messages[1]);
  EXPECT_EQ(desk.find<QLabel>(messages[1])->textFormat(), Qt::PlainText);
  EXPECT_GT(live_host_tensor_bytes(), unloaded);
  desk.click("Training");
  wait_until("the model to be unloaded", [&] { return live_host_tensor_bytes() <= unloaded; });
  desk.click("Results");
  say(messages[2]);

  const QStringList base = {"--model", to_qt(desk.home / "tiny-llama")};
  const QStringList adapter = {"--adapter", to_qt(desk.studio->run.log().checkpoints.at(8).exported)};
  const QStringList of_base = answers("Base answer");
  EXPECT_EQ(of_base, replies_of_the_command(messages, base));
  EXPECT_EQ(answers("Tuned answer"), replies_of_the_command(messages, base + adapter));
  ASSERT_EQ(of_base.size(), 3);
  EXPECT_NE(of_base[0], of_base[2]);

  desk.click("New chat");
  desk.wait_for("Tuned, at step 8");
  say(messages[0]);
  EXPECT_EQ(answers("Base answer"), of_base.first(1));
  desk.pick("Saved step", "Saved step 4");
  say(messages[0]);
  desk.wait_for("Your try of step 4");
  EXPECT_EQ(answers("Base answer"), of_base.first(1));
}

TEST_F(ChatTest, AReplyIsShownAsItGrowsAndEscapeStopsIt) {
  train();
  const fs::path config = desk.home / "tiny-llama/config.json";
  auto longer = nlohmann::json::parse(read_file(config));
  longer["max_position_embeddings"] = 1 << 20;
  write_atomically(config, longer.dump());
  // The base model repeats itself for ever.
  desk.type("Strength", "0");
  desk.type("Preview length", "1000000");
  desk.enter("Prompt", "What is in box 1?");
  wait_until("some text", [&] { return answers("Tuned answer").value(0).size() > 30; });
  desk.find<QWidget>("Stop");
  desk.press(Qt::Key_Escape);
  desk.find<QWidget>("Generate");
  EXPECT_GT(answers("Tuned answer").value(0).size(), 30);

  // A run that starts ends the next one.
  desk.enter("Prompt", "What is in box 1?");
  desk.wait_for("Generating: ");
  desk.studio->run.start(desk.studio->document.project());
  wait_until("the run to end", [&] { return !desk.studio->run.active(); });
  EXPECT_EQ(desk.studio->run.log().step(), 8);
}

TEST_F(ChatTest, AMessageThatIsRefusedComesBackAndTheChatGoesOn) {
  train();
  say("What is in box 1?");
  const QString endless = QString("box ").repeated(700);
  desk.find<QLineEdit>("Prompt")->setText(endless);
  desk.click("Generate");
  desk.wait_for("Send a shorter one.");
  EXPECT_EQ(desk.find<QLineEdit>("Prompt")->text(), endless);
  say("And then?");
  EXPECT_EQ(answers("Tuned answer").size(), 2);
}

TEST_F(ChatTest, ARunOnDocumentsContinuesEachPromptByItself) {
  train("{\"text\": \"The box holds a red gem.\"}\n{\"text\": \"The bag holds two bones.\"}\n");
  say("The box");
  const QStringList first = answers("Tuned answer");
  EXPECT_EQ(desk.find<QLineEdit>("Prompt")->text(), "The box");
  say("The box");
  EXPECT_EQ(answers("Tuned answer"), first);
  EXPECT_EQ(first.size(), 1);
}

}  // namespace
}  // namespace halftune
