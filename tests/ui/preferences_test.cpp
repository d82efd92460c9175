#include <QComboBox>
#include <QLabel>
#include <QTreeWidget>

#include "run/preference_text.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

std::string box_pairs(int count) {
  std::string lines;
  for (int box = 1; box <= count; ++box) {
    lines += concat(R"({"prompt": "What is in box )", box,
                    R"(?", "chosen": "A red gem.", "rejected": "Only <b>dust</b>."})", "\n");
  }
  return lines;
}

TEST(PreferencePairs, ANewProjectShowsBothRepliesThenTheMarginAndTheWins) {
  Desk desk;
  const auto readout = [&](const QString& title) {
    return dynamic_cast<Chart*>(desk.find<QWidget>(title)->parentWidget())->readout(12);
  };
  desk.drop("Choose a model", write_tiny_language_model(desk.home / "tiny-llama"));
  desk.drop("Choose your text", desk.home.write("boxes.jsonl", box_pairs(20)));
  desk.wait_for("of preference pairs");
  desk.click("Create project");
  desk.wait_for("20 pairs · 2 for validation");
  desk.wait_for("Assistant · rejected");
  EXPECT_TRUE(desk.shows("Only <b>dust</b>."));
  desk.screenshot("text-pairs");
  desk.click("Raw tokens");
  desk.wait_for("Rejected in its place\nOnly <b>dust</b>.");

  desk.click("Next: settings");
  desk.enter("DPO beta", "0.2");
  desk.enter("Steps", "12");
  desk.enter("Learning rate", "0.002");
  desk.wait_for("Ready");
  desk.train_to_the_end();
  const RunLog log = desk.studio->run.log();
  ASSERT_EQ(log.finished->status, Outcome::completed) << log.finished->error;
  EXPECT_EQ(log.project.settings.train.dpo_beta, 0.2);
  EXPECT_GT(log.validations.margin.back(), 0.1);
  EXPECT_THAT(log.validations.win_percent, testing::ElementsAre(0, 100));
  desk.wait_for(to_qt(
      preference_text(log.metrics.smoothed_margin.back(), log.metrics.smoothed_win_percent.back() / 100)));
  const QString margin = readout("Margin");
  const QString wins = readout("Chosen wins, %");
  EXPECT_TRUE(margin.contains(readable_number(log.metrics.margin.back())));
  EXPECT_TRUE(margin.contains(readable_number(log.validations.margin.back())));
  EXPECT_TRUE(wins.contains("100"));
  EXPECT_FALSE(desk.shows("erplexity"));

  desk.open_window();
  desk.click("History");
  desk.pick("Measure", "Margin, smoothed");
  wait_until("the curve", [&] { return readout("Margin, smoothed").contains("boxes (#1)"); });
  desk.click("Open");
  desk.wait_for("Finished 12 steps");
  EXPECT_EQ(readout("Margin"), margin);
  EXPECT_EQ(readout("Chosen wins, %"), wins);
}

}  // namespace
}  // namespace halftune
