#include <nlohmann/json.hpp>

#include <QStringList>
#include <QTreeWidget>
#include <cstring>

#include "tests/ui/support/desk.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

using testing::HasSubstr;

// The metadata holds the time of writing.
std::map<std::string, std::string> tensor_bytes(const fs::path& file) {
  const std::string bytes = read_file(file);
  std::uint64_t header = 0;
  std::memcpy(&header, bytes.data(), sizeof(header));
  const nlohmann::json entries = nlohmann::json::parse(bytes.substr(sizeof(header), header));
  std::map<std::string, std::string> tensors;
  for (const auto& [name, entry] : entries.items()) {
    if (name == "__metadata__") continue;
    const std::size_t first = entry["data_offsets"][0];
    const std::size_t end = entry["data_offsets"][1];
    tensors[name] = entry.dump() + bytes.substr(sizeof(header) + header + first, end - first);
  }
  return tensors;
}

QStringList column_of(const QTreeWidget* table, int column) {
  QStringList cells;
  for (int row = 0; row < table->topLevelItemCount(); ++row) cells << table->topLevelItem(row)->text(column);
  return cells;
}

TEST(Journey, FromANewProjectToAnExportThatEqualsTheHeadlessOne) {
  Desk desk;
  fs::copy(resource_path("demo/pictures"), desk.home / "robots");
  desk.drop("Choose a model", resource_path("demo/base.safetensors"));
  desk.click("Choose your images");
  desk.answer_file_dialog(desk.home / "robots");
  desk.click("Pet or object");
  desk.click("Create project");

  desk.enter("Caption", "a robot, waving");
  desk.wait_until_saved();
  EXPECT_EQ(read_file(desk.home / "robots/01-meadow.txt"), "a robot, waving\n");

  desk.click("Next: settings");
  desk.enter("Rank", "4");
  desk.show_section("All settings");
  desk.enter("Sampling steps", "2");
  // Left in the editor: Start must save it.
  desk.type("Steps", "60");
  desk.wait_for("Ready to train");
  desk.click("Start training");
  wait_until("some steps", [&] { return desk.studio->run.log().step() > 0; });
  desk.click("Pause");
  desk.wait_for("Paused at step");
  const std::int64_t paused_at = desk.studio->run.log().step();
  ASSERT_LT(paused_at, 60);

  desk.window->close();
  desk.click("Keep the window open");
  EXPECT_EQ(desk.studio->run.state(), RunState::paused);
  desk.window->close();
  desk.click("Save and close");
  wait_until("the window to close", [&] { return !desk.window->isVisible(); });
  const fs::path project = desk.home / "Halftune/robots";
  EXPECT_THAT((OutputFolder{project / "output", "robots"}.checkpoint_steps()), testing::Contains(paused_at));

  desk.open_window();
  desk.click_row("Recent projects", 0);
  desk.find<QWidget>("Status");
  desk.wait_for(to_qt(concat("Stopped at step ", paused_at, " of 60")));
  desk.click("Resume");
  desk.wait_for("Training has finished");
  EXPECT_EQ(desk.studio->run.log().metrics.step.size(), 60);

  desk.click("See the results");
  desk.pick("Saved step", "Saved step 60");
  desk.click("Export…");
  desk.answer_file_dialog(desk.home / "mine.safetensors");
  desk.wait_for("Exported to");
  run_headless({"train", to_qt(project), "--set", "output.dir=headless"});
  const auto exported = tensor_bytes(desk.home / "mine.safetensors");
  EXPECT_GT(exported.size(), 100);
  EXPECT_TRUE(exported == tensor_bytes(project / "headless/robots.safetensors"));

  desk.click("Settings");
  desk.enter("Rank", "8");
  desk.enter("Steps", "6");
  desk.train_to_the_end();
  desk.click("History");
  desk.wait_for_rows("Runs", 3);
  desk.click_row("Runs", 0);
  desk.click_row("Runs", 2, Qt::ControlModifier);
  desk.wait_for("What differs");
  const auto* differences = desk.find<QTreeWidget>("Run settings");
  EXPECT_EQ(column_of(differences, 0), (QStringList{"Rank", "Steps", "Name"}));
  EXPECT_EQ(column_of(differences, 1), (QStringList{"4", "60", "robots"}));
  EXPECT_EQ(column_of(differences, 2), (QStringList{"8", "6", "robots-v2"}));
  const auto* chart = dynamic_cast<Chart*>(desk.find<QWidget>("Loss, smoothed")->parentWidget());
  wait_until("both curves", [&] { return chart->readout(3).count("<b>") == 2; });
  EXPECT_THAT(chart->readout(3).toStdString(), HasSubstr("robots-v2 (#3)"));
}

}  // namespace
}  // namespace halftune
