#include <QAbstractButton>
#include <QProgressBar>
#include <QSlider>

#include "tests/ui/support/desk.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"
#include "ui/inspector/advice.h"

namespace halftune {
namespace {

// Three steps' previews, of which the last has a copy.
RunLog scored_log(const Desk& desk, const fs::path& project) {
  RunLog log{.project = load_project(project), .stored_status = RunStatus::stopped};
  log.add(StartedEvent{.steps = 300, .steps_per_epoch = 12});
  const std::vector<fs::path> images = image_files(desk.home / "robot/pictures", {}, {});
  for (std::int64_t step = 0; step <= 200; ++step) {
    if (step > 0) log.add(StepEvent{.step = step, .loss = static_cast<double>(step), .seconds = 0.625});
    if (step % 100 != 0) continue;
    for (const std::int64_t prompt : {0, 1}) {
      const PreviewScore score{0.2 + static_cast<double>(step) / 400, "photos/<b>.jpg", 0.9,
                               step == 200 && prompt == 1};
      log.add(PreviewEvent{.step = step,
                           .path = images[step / 50 + prompt],
                           .prompt = prompt == 0 ? "sks robot" : "a cat",
                           .score = score});
    }
    if (step > 0) log.add(CheckpointEvent{.step = step});
  }
  log.add(SuggestionEvent{{100, "robot-100.safetensors", "Step 100 is <i>best</i>.", "Look for yourself."}});
  return log;
}

void show_scored_run(Desk& desk) {
  const fs::path project = desk.write_project();
  desk.open(project);
  desk.studio->run.show(scored_log(desk, project));
  desk.click("Training");
}

const Chart& chart_named(Desk& desk, const QString& name) {
  return dynamic_cast<const Chart&>(*desk.find<QWidget>(name)->parentWidget());
}

TEST(TrainingPage, ShowsScoresAndScrubsThroughThePreviewsByKeyboard) {
  Desk desk;
  desk.keyboard_only = true;
  show_scored_run(desk);
  desk.wait_for("Step 200, likeness 0.70, saved");
  EXPECT_TRUE(desk.shows("a cat\nNearly a copy of <b>.jpg"));
  EXPECT_TRUE(desk.shows("Epoch 17 of 25  ·  2 min 5 s elapsed"));
  EXPECT_TRUE(desk.shows("Step 100 is <i>best</i>.") && desk.shows("Look for yourself."));
  EXPECT_THAT(
      chart_named(desk, "Likeness").readout(190).toStdString(),
      testing::AllOf(testing::HasSubstr("Step 200"), testing::HasSubstr("0.7"), testing::HasSubstr("copy")));

  desk.focus(desk.find<QSlider>("Previewed step"));
  desk.press(Qt::Key_Left);
  desk.wait_for("Step 100, likeness 0.45, saved, suggested");
  EXPECT_FALSE(desk.shows("Nearly a copy"));
  desk.studio->run.remark("News");
  desk.wait_for("News");
  EXPECT_TRUE(desk.shows("Step 100, likeness")) << "it stays where the user put it";
  desk.press(Qt::Key_Home);
  desk.wait_for("Before training, likeness 0.20");

  std::int64_t wanted = -1;
  QObject::connect(desk.studio.get(), &Studio::step_wanted, [&](std::int64_t step) { wanted = step; });
  desk.click("Suggested step");
  wait_until("the suggested step", [&] { return wanted == 100; });
}

TEST(TrainingPage, PreviewsAreTheLargestPanelAndTheOthersFoldAway) {
  Desk desk;
  desk.keyboard_only = true;
  show_scored_run(desk);
  const auto* previews = desk.find<QWidget>("Previews panel");
  wait_until("the layout", [&] {
    return 3 * previews->width() * previews->height() > desk.window->width() * desk.window->height();
  });
  EXPECT_THAT(chart_named(desk, "Loss").readout(200).toStdString(), testing::HasSubstr("<b>176</b>"));
  desk.pick("Smoothing", "10 steps");
  EXPECT_THAT(chart_named(desk, "Loss").readout(200).toStdString(), testing::HasSubstr("<b>196</b>"));

  for (const QString group : {"Loss curves", "Scale and memory", "Precision", "Log"})
    desk.click(group + " panel");
  wait_until("the previews to widen", [&] { return previews->width() > desk.window->width() * 8 / 10; });
  desk.click("Gradients and rate panel");
  desk.wait_for("Gradient norm");
  desk.close_window();
  desk.open_window();
  show_scored_run(desk);
  desk.wait_for("Gradient norm");
  EXPECT_FALSE(desk.shows("Loss scale"));
}

TEST(TrainingPage, TheSidebarShowsProgressOnEveryPage) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  desk.press(Qt::Key_R, Qt::ControlModifier);
  desk.click("History");
  const auto* bar = desk.find<QProgressBar>("Training progress");
  wait_until("the step", [&] { return bar->parentWidget()->toolTip().endsWith(" of 100,000"); });
  desk.press(Qt::Key_Period, Qt::ControlModifier);
  wait_until("the bar to go", [&] { return !bar->isVisible(); });
}

TEST(TrainingPage, OffersTheLikenessModelAndThenScores) {
  Desk desk;
  desk.open(desk.write_project("steps = 2"));
  desk.click("Training");
  desk.wait_for("Download 84");
  desk.click("Download the likeness model");
  desk.wait_for("HF_HUB_OFFLINE forbids");

  const fs::path model = to_path(qEnvironmentVariable("LIKENESS_MODEL"));
  SKIP_WITHOUT(model);
  const fs::path repository =
      desk.home.write("hub/models--facebook--dinov2-small/refs/main", model.filename().string());
  fs::create_directory_symlink(model.parent_path(), repository.parent_path().parent_path() / "snapshots");
  desk.click("Download the likeness model");
  desk.wait_for("DINOv2 is ready");
  desk.train_to_the_end();
  desk.wait_for("Step 2, likeness 0.");
  desk.wait_for("Suggested: step 2");
  EXPECT_THAT(desk.studio->run.log().likeness.step, testing::ElementsAre(0, 2));
  EXPECT_FALSE(desk.shows("DINOv2"));
}

TEST(Smoothing, PassesOverWhatIsNotFinite) {
  EXPECT_THAT(moving_mean(std::vector<double>{NAN, 2, 4, INFINITY, 8, 10}, 2),
              testing::ElementsAre(testing::IsNan(), 2, 3, 3, 6, 9));
}

// `change` alters a healthy step, which has come that share of the way.
RunLog inspected_log(const std::function<void(double, StepEvent&, InspectionEvent&)>& change) {
  RunLog log;
  log.add(StartedEvent{.steps = 400, .layers = {"first", "second"}});
  for (std::int64_t step = 1; step <= 400; ++step) {
    StepEvent event{
        .step = step, .gradient_norm = 1, .examples = {{static_cast<double>(step % 10 * 100), 1}}};
    InspectionEvent inspection{step, {1, 1}, {1, 1}, {0.01, 1, 2, 0.1}};
    change(static_cast<double>(step) / 400, event, inspection);
    log.add(event);
    log.add(inspection);
  }
  return log;
}

TEST(Inspector, SaysWhatToDo) {
  const auto says = [](const Advice& advice, const QString& words, bool warns) {
    EXPECT_TRUE(advice.text.contains(words) && advice.is_warning == warns) << advice.text.toStdString();
  };
  const RunLog healthy =
      inspected_log([](double share, auto&, auto& seen) { seen.gradient[0] = share < 0.05 ? INFINITY : 1; });
  says(advice_on_layers(healthy), "nothing to change", false);
  says(advice_on_timesteps(healthy), "hardly moved", false);
  says(advice_on_time(healthy), "as it should", false);

  says(advice_on_layers(
           inspected_log([](double share, auto&, auto& seen) { seen.gradient[1] = share > 0.98 ? NAN : 1; })),
       "in 8 of the last 20 inspected steps, as in second", true);
  says(advice_on_layers(
           inspected_log([](double share, auto& step, auto&) { step.gradient_norm = share > 0.7 ? 9 : 1; })),
       "grown 9 times", true);
  says(advice_on_layers(inspected_log([](double, auto&, auto& seen) { seen.gradient[1] = 0; })),
       "1 layer, such as second", true);
  says(advice_on_timesteps(inspected_log(
           [](double share, auto& step, auto&) { step.examples[0].loss = share > 0.5 ? 1.5 : 1; })),
       "risen by 50%", true);
  says(advice_on_timesteps(inspected_log([](double share, auto& step, auto&) {
         if (share > 0.5 && step.examples[0].timestep >= 500) step.examples[0].loss = 0.25;
       })),
       "fallen by 50%, most in composition", false);
  says(advice_on_time(inspected_log([](double, auto&, auto& seen) { seen.seconds.inputs = 3.1; })),
       "Inputs take 50%", true);
}

}  // namespace
}  // namespace halftune
