#include <QAbstractButton>
#include <QAction>

#include "tests/ui/support/desk.h"

namespace halftune {
namespace {

void start_import(Desk& desk, const fs::path& config) {
  for (QAction* action : desk.window->findChildren<QAction*>()) {
    if (action->text() == "&Import…") action->trigger();
  }
  desk.answer_file_dialog(config);
}

TEST(Importing, AsksForWhatIsMissingShowsWhatIsLeftBehindAndOpensTheProject) {
  Desk desk;
  start_import(desk, source_path("tests/import/configs/gui.json"));
  desk.wait_for(R"(Not found: D:\models\anime.safetensors)");
  desk.wait_for("lr_warmup = 10");

  desk.click("Choose the model…");
  desk.answer_file_dialog(desk.home.write("notes.safetensors", "some notes"));
  desk.wait_for("notes.safetensors: ");
  desk.click("Choose the model…");
  desk.answer_file_dialog(resource_path("demo/base.safetensors"));
  desk.wait_for("base.safetensors");
  desk.click("Choose the images…");
  desk.answer_file_dialog(resource_path("demo/pictures"));
  desk.find<QAbstractButton>("Create project");
  desk.wait_for("sample_prompts.1.width = 768");
  EXPECT_FALSE(desk.shows("lr_warmup = 10"));

  desk.click("Create project");
  wait_until("the images", [&] { return desk.studio->library.listed() && desk.studio->document.is_open(); });
  const Project& project = desk.studio->document.project();
  EXPECT_EQ(project.file, desk.home / "Halftune/gui/project.toml");
  EXPECT_EQ(project.settings.adapter.conv_rank, 8);
  EXPECT_EQ(project.settings.checkpoint.every, 12);  // 2 epochs of 12 images in batches of 2
  EXPECT_EQ(desk.studio->library.images().size(), 12);
}

TEST(Importing, LeavesPathsForLaterAndNeverReplacesAProject) {
  Desk desk;
  const fs::path earlier = desk.home.write("Halftune/gui/project.toml", "# mine");
  start_import(desk, source_path("tests/import/configs/gui.json"));
  desk.click("Create, and fill in later");
  desk.wait_for("anime.safetensors: the model does not exist");
  EXPECT_EQ(desk.studio->document.project().file, desk.home / "Halftune/gui-2/project.toml");
  EXPECT_EQ(read_file(earlier), "# mine");
}

TEST(Importing, SaysWhyAFileIsRefused) {
  Desk desk;
  start_import(desk, desk.home.write("oft.json", R"({"LoRA_type": "LyCORIS/BOFT"})"));
  desk.wait_for("LoRA_type is \"LyCORIS/BOFT\"");
  desk.click("Cancel");
  EXPECT_FALSE(fs::exists(desk.home / "Halftune"));
}

}  // namespace
}  // namespace halftune
