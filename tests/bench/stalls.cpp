#include <QApplication>

// The longest that the window's event loop goes unanswered in the situations that strain it, and how long a
// full page takes to show.
// Usage: studio-stalls PROJECT, where the project has a full-size model. Prints one JSON object.

#include <nlohmann/json.hpp>

#include <QHeaderView>
#include <QTest>
#include <QTreeView>
#include <fstream>
#include <iostream>
#include <random>

#include "data/images/image.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/past_runs.h"
#include "tests/ui/support/private_bus.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

double longest_stall(const std::function<void()>& work) {
  // Whatever setting up has left to do.
  QTest::qWait(500);
  double longest = 0;
  QElapsedTimer since_tick;
  QTimer tick;
  tick.setTimerType(Qt::PreciseTimer);
  QObject::connect(&tick, &QTimer::timeout,
                   [&] { longest = std::max(longest, static_cast<double>(since_tick.restart())); });
  since_tick.start();
  tick.start(5);
  work();
  QTest::qWait(500);
  return longest;
}

double milliseconds_of(const std::function<void()>& work) {
  QElapsedTimer clock;
  clock.start();
  work();
  QApplication::processEvents();
  return static_cast<double>(clock.elapsed());
}

void press_slowly(Desk& desk, Qt::Key key, int times, Qt::KeyboardModifiers modifiers = {}) {
  for (int time = 0; time < times; ++time) {
    desk.press(key, modifiers);
    QTest::qWait(100);
  }
}

void visit_every_page(Desk& desk) {
  for (const Qt::Key key : {Qt::Key_1, Qt::Key_2, Qt::Key_3, Qt::Key_5, Qt::Key_6, Qt::Key_7, Qt::Key_4}) {
    desk.press(key, Qt::ControlModifier);
    QTest::qWait(700);
  }
}

double while_loading_a_model(const fs::path& project) {
  Desk desk;
  return longest_stall([&] {
    desk.open(project);
    desk.press(Qt::Key_R, Qt::ControlModifier);
    wait_until("the model", [&] { return desk.studio->run.log().started.has_value(); });
    wait_until("a step", [&] { return desk.studio->run.log().step() > 0; });
    // Its end gives gigabytes back to the system.
    desk.click("Preview now");
    wait_until("a preview", [&] { return !desk.studio->run.log().previews.empty(); });
    QTest::qWait(2000);
  });
}

double while_training() {
  Desk desk;
  return longest_stall([&] {
    desk.click("Try the demo");
    wait_until("a step", [&] { return desk.studio->run.log().step() > 0; });
    visit_every_page(desk);
    desk.click("Inspector");
    wait_until("a checkpoint", [&] { return desk.studio->run.log().step() > 110; });
  });
}

double while_opening_images(int count, nlohmann::ordered_json& first_screen) {
  Desk desk;
  const fs::path project = desk.write_project();
  const fs::path folder = project.parent_path() / "pictures";
  save_png(load_image(folder / "01-meadow.png", {768, 512}), desk.home / "large.png");
  for (int index = 12; index < count; ++index) {
    fs::create_hard_link(desk.home / "large.png", folder / concat("image-", index, ".png"));
    std::ofstream(folder / concat("image-", index, ".txt"))
        << "a robot, outdoors, tag " << index % 700 << ", looking at the viewer";
  }
  return longest_stall([&] {
    first_screen = milliseconds_of([&] {
      desk.open(project);
      desk.wait_for_rows("Images", count);
    });
    desk.click_row("Images", 0);
    press_slowly(desk, Qt::Key_PageDown, 30);
    press_slowly(desk, Qt::Key_A, 1, Qt::ControlModifier);
    desk.enter("Tag", "new");
    desk.wait_until_saved();
    press_slowly(desk, Qt::Key_Z, 1, Qt::ControlModifier);
    desk.click_row("Images", 5);
    press_slowly(desk, Qt::Key_C, 1);
    press_slowly(desk, Qt::Key_Minus, 3);
    press_slowly(desk, Qt::Key_PageDown, 5);
    press_slowly(desk, Qt::Key_Escape, 2);
    desk.click("Caption…");
    QTest::qWait(300);
    desk.click("Cancel");
    for (const char* filter : {"With warnings", "All images"}) {
      desk.pick("Which images to show", filter);
      QTest::qWait(100);
    }
    desk.click("Settings");
    desk.wait_for(readable_count(count) + ", in");
  });
}

double while_listing_runs(int count, nlohmann::ordered_json& first_screen) {
  Desk desk;
  const fs::path project = desk.write_project();
  const std::vector<fs::path> images = image_files(project.parent_path() / "pictures", {}, {});
  for (int run = 0; run < count; ++run) {
    record_past_run(project, {{concat("output.name=run", run), concat("adapter.rank=", 1 + run % 64)},
                              1,
                              0.1 + run % 37 / 100.0,
                              images[run % images.size()]});
  }
  return longest_stall([&] {
    first_screen = milliseconds_of([&] {
      desk.click("History");
      desk.wait_for_rows("Runs", count);
    });
    desk.click_row("Runs", 0);
    press_slowly(desk, Qt::Key_PageDown, 30);
    press_slowly(desk, Qt::Key_A, 1, Qt::ControlModifier);
    desk.find<QTreeView>("Runs")->header()->setSortIndicator(0, Qt::AscendingOrder);
    visit_every_page(desk);
  });
}

void record_steps(const fs::path& project, std::int64_t steps) {
  Recorder recorder({load_project(project)}, Medium::images);
  recorder.record(StartedEvent{.steps = steps, .device = "cpu", .layers = {"layer"}});
  recorder.record(InspectionEvent{.step = 1, .gradient = {1}, .update = {1}});
  std::mt19937 random(0);
  std::uniform_real_distribution<double> chance;
  for (std::int64_t step = 1; step <= steps; ++step) {
    const double loss = chance(random);
    recorder.record(StepEvent{.step = step,
                              .loss = loss,
                              .scale = step % 2000 == 0 ? 1024.0 : 2048.0,
                              .skipped = step % 2000 == 0,
                              .seconds = 0.1,
                              .gradient_norm = chance(random),
                              .learning_rate = 1e-4,
                              .examples = {{999 * chance(random), loss}}});
  }
  recorder.record(FinishedEvent{.step = steps});
}

double while_charting(std::int64_t steps) {
  Desk desk;
  record_steps(desk.write_project(), steps);
  return longest_stall([&] {
    desk.click("History");
    desk.click("Open");
    wait_until("every step", [&] { return std::ssize(desk.studio->run.log().metrics.step) == steps; });
    desk.find<QWidget>("Loss")->setFocus();
    press_slowly(desk, Qt::Key_Plus, 20);
    press_slowly(desk, Qt::Key_Right, 5);
    press_slowly(desk, Qt::Key_0, 1);
    desk.click("Inspector");
    visit_every_page(desk);
  });
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) try {
  using namespace halftune;
  if (argc != 2) throw InputError("Usage: studio-stalls PROJECT");
  // Mesa would keep writing to the first scratch folder.
  qputenv("MESA_SHADER_CACHE_DISABLE", "true");
  shared_engine();
  const PrivateBus bus;
  const QApplication application(argc, argv);
  QApplication::setQuitOnLastWindowClosed(false);
  nlohmann::ordered_json stalls;
  nlohmann::ordered_json screens;
  stalls["loading and using a model"] = while_loading_a_model(argv[1]);
  stalls["training"] = while_training();
  stalls["working on 10,000 images"] = while_opening_images(10'000, screens["10,000 images"]);
  stalls["going through 1,000 runs"] = while_listing_runs(1000, screens["1,000 runs"]);
  stalls["charting a million steps"] = while_charting(1'000'000);
  std::cout << nlohmann::ordered_json{{"stalls", stalls}, {"screens", screens}} << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
