#include <QApplication>

// Times features in the real window, and prints one JSON object of seconds.
// Usage: studio-features (images PROJECT [CAPTIONER] | text PROJECT | records COUNT)

#include <nlohmann/json.hpp>

#include <iostream>

#include "history/queue.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/past_runs.h"
#include "tests/ui/support/private_bus.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

struct TimedDesk {
  void time(const char* feature, const std::function<void()>& work) {
    QElapsedTimer clock;
    clock.start();
    work();
    seconds[feature] = static_cast<double>(clock.nsecsElapsed()) / 1e9;
  }

  const RunLog& log() const { return desk.studio->run.log(); }

  void open_and_check(const fs::path& project) {
    time("check", [&] {
      desk.open(project);
      desk.click("Settings");
      desk.wait_for("Ready");
    });
  }

  void train() {
    time("start", [&] {
      desk.click("Start training");
      wait_until("the start", [&] { return log().started.has_value(); });
    });
    time("train", [&] { desk.wait_for("Training has finished"); });
    desk.click("See the results");
  }

  void save_as(const char* feature, const QString& button, const std::string& name) {
    desk.click(button);
    desk.answer_file_dialog(desk.home / name);
    time(feature, [&] { desk.wait_for("Exported to"); });
  }

  void follow_image_project(const fs::path& project, const QString& captioner) {
    open_and_check(project);
    if (!captioner.isEmpty()) {
      desk.click("Dataset");
      desk.click("Caption…");
      desk.pick("Captioner", "A model in a folder");
      desk.enter("Captioner's folder", captioner);
      return time("caption", [&] { desk.wait_for("Captioned "); });
    }
    train();
    time("generate", [&] {
      desk.enter("Prompt", "a robot");
      desk.wait_for("-try-");
    });
    save_as("export", "Export…", "mine.safetensors");
  }

  void follow_text_project(const fs::path& project) {
    open_and_check(project);
    train();
    time("chat", [&] {
      desk.enter("Prompt", "Who keeps the lighthouse?");
      desk.wait_for("Your try of step");
      desk.find<QWidget>("Generate");
    });
    save_as("merge", "Export for Ollama…", "mine.gguf");
  }

  // The command line is timed here too, since only this program can fill a history quickly.
  void go_through_records(int count) {
    const fs::path project = desk.write_project();
    for (int run = 0; run < count; ++run)
      record_past_run(project, {{concat("output.name=past", run)}, 1, 0.5});
    time("runs list", [] { run_headless({"runs", "list"}); });
    time("history", [&] {
      desk.click("History");
      desk.wait_for_rows("Runs", count);
    });
    QStringList seeds;
    for (int seed = 0; seed < count / 10; ++seed) seeds << QString::number(seed);
    time("queue add", [&] {
      for (int sweep = 0; sweep < 10; ++sweep)
        run_headless({"queue", "add", to_qt(project), "--sweep", "train.seed=" + seeds.join(',')});
    });
    time("queue list", [] { run_headless({"queue", "list"}); });
    time("queue", [&] {
      desk.click("Queue");
      desk.wait_for_rows("Jobs", count);
    });
  }

  Desk desk;
  nlohmann::ordered_json seconds;
};

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) try {
  using namespace halftune;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2)
    throw InputError("Usage: studio-features (images PROJECT [CAPTIONER] | text PROJECT | records COUNT)");
  // Mesa would keep writing to the scratch folder.
  qputenv("MESA_SHADER_CACHE_DISABLE", "true");
  shared_engine();
  const PrivateBus bus;
  const QApplication application(argc, argv);
  TimedDesk timed;
  if (words[0] == "images") timed.follow_image_project(words[1], words.size() > 2 ? to_qt(words[2]) : "");
  if (words[0] == "text") timed.follow_text_project(words[1]);
  if (words[0] == "records") timed.go_through_records(std::stoi(words[1]));
  std::cout << timed.seconds << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
