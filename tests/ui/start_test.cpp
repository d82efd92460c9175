#include <QApplication>
#include <QContextMenuEvent>
#include <QMenuBar>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTreeWidget>
#include <atomic>
#include <thread>

#include "base/hub_id.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/text.h"
#include "ui/start/model_offers.h"

namespace halftune {
namespace {

Machine gpu_of(double gib) {
  const auto bytes = static_cast<std::int64_t>(gib * 0x1p30);
  return {.gpu = "Test GPU", .bytes = bytes, .aim = bytes};
}

class StartPage : public testing::Test {
 protected:
  StartPage() { desk.keyboard_only = true; }

  void plug_in(double gib) {
    desk.find_machine = [gib] { return gpu_of(gib); };
    desk.open_window();
    desk.wait_for("Test GPU, ");
  }

  QTreeWidgetItem* listed(const QString& model) {
    const auto* models = desk.find<QTreeWidget>("Models");
    wait_until(model.toStdString(), [&] { return !models->findItems(model, Qt::MatchExactly).isEmpty(); });
    return models->findItems(model, Qt::MatchExactly).front();
  }

  void activate_model(const QString& model) {
    QTreeWidgetItem* item = listed(model);
    desk.click_row("Models", item->treeWidget()->indexOfTopLevelItem(item));
    desk.press(Qt::Key_Return);
  }

  Desk desk;
};

TEST(ModelOffers, ASmallerGpuGetsFewerAndLessExactOnes) {
  const auto offer_at = [](double gib) -> std::optional<ModelOffer> {
    const std::vector<ModelOffer> offers = models_that_fit(gpu_of(gib));
    const auto found = std::ranges::find(offers, &family_named("krea2"), &ModelOffer::family);
    return found == offers.end() ? std::nullopt : std::optional(*found);
  };
  double gib = 80;
  for (const Fit fit : {Fit::half, Fit::int8, Fit::nf4, Fit::offloaded}) {
    const ModelOffer offer = offer_at(gib).value();
    EXPECT_EQ(offer.fit, fit);
    EXPECT_LE(offer.gib, gib);
    gib = offer.gib - 0.01;
  }
  EXPECT_FALSE(offer_at(gib));
  for (const ModelOffer& offer : models_that_fit(gpu_of(80)))
    EXPECT_TRUE(parse_hub_id(offer.hub_id)) << offer.title;
}

TEST_F(StartPage, AModelThatFitsIsDownloadedOnlyOnceItsSizeIsAgreedTo) {
  std::atomic<int> downloads = 0;
  desk.download = [&](const ModelSettings& model, const auto& report, const std::stop_token& stop) {
    EXPECT_EQ(model.path, "HuggingFaceTB/SmolLM2-135M-Instruct");
    report(ProgressEvent{.done = 12, .total = 270});
    if (++downloads == 1) {
      while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      throw Interrupted();
    }
    const fs::path repository = desk.home / "hub/models--HuggingFaceTB--SmolLM2-135M-Instruct";
    write_tiny_language_model(repository / "snapshots" / std::string(40, 'a'));
    write_atomically(repository / "refs/main", std::string(40, 'a'));
  };
  plug_in(7);
  EXPECT_TRUE(listed("FLUX.2 klein 4B")->text(1).endsWith("GiB, 8-bit"));
  desk.click("Language model");
  activate_model("SmolLM2 135M");
  desk.wait_for("about 0.3 GiB");
  desk.screenshot("start-download");
  desk.click("Cancel");
  EXPECT_EQ(downloads, 0);

  activate_model("SmolLM2 135M");
  desk.click("Download");
  desk.wait_for("Downloading: 12 of 270 MiB");
  desk.click("Stop downloading");
  EXPECT_FALSE(desk.shows("Downloading"));
  activate_model("SmolLM2 135M");
  desk.click("Download");
  desk.wait_for("Llama, 37,216 parameters");
  wait_until("the list to know", [&] { return listed("SmolLM2 135M")->text(2) == "Downloaded"; });
}

TEST_F(StartPage, TheModelOfARecentProjectIsOfferedAgain) {
  desk.open(desk.write_project());
  desk.click("Start");
  activate_model("base.safetensors");
  desk.wait_for("v-prediction, 64 px");
}

TEST_F(StartPage, AStoppedRunIsOnTopWithItsPreviewAndResumes) {
  const fs::path project = desk.write_project("steps = 6");
  run_headless({"train", to_qt(project), "--stop-after", "2"});
  plug_in(12);
  desk.wait_for("Stopped at step 2 of 6");
  auto* thumbnail = desk.find<QWidget>("Its last preview");
  const auto is_colourful = [&] {
    const QImage drawn = thumbnail->grab().toImage();
    std::set<QRgb> seen;
    for (int place = 0; place < drawn.width() * drawn.height(); ++place)
      seen.insert(drawn.pixel(place % drawn.width(), place / drawn.width()));
    return seen.size() > 300;
  };
  wait_until("the thumbnail", is_colourful);
  desk.click("Resume");
  desk.wait_for("Training has finished");
  EXPECT_EQ(desk.studio->document.project().file, project);
  EXPECT_EQ(desk.studio->run.log().metrics.step.size(), 6);
  desk.click("Start");
  listed("base.safetensors");
  EXPECT_FALSE(desk.shows("Stopped at step"));
}

TEST_F(StartPage, ADuplicateHasTheSettingsAndLeavesTheOriginalAlone) {
  const fs::path project = desk.write_project();
  const std::string written = read_file(project);
  desk.open(project);
  desk.click("Start");
  desk.choose_in_context_menu("Recent projects", "Duplicate…");
  desk.screenshot("start-duplicate");
  desk.enter("Name", "second");
  desk.wait_for("This is the copy, in ~/Halftune/second.");
  EXPECT_EQ(desk.find<QLineEdit>("Rank")->text(), "4");
  desk.enter("Rank", "8");
  desk.wait_until_saved();
  EXPECT_EQ(load_project(desk.home / "Halftune/second").settings.adapter.rank, 8);
  EXPECT_EQ(read_file(project), written);

  desk.click("Start");
  desk.keyboard_only = false;
  const auto* recent = desk.find<QAbstractItemView>("Recent projects");
  const QPoint second = recent->visualRect(recent->model()->index(1, 0)).center();
  QContextMenuEvent right_click(QContextMenuEvent::Mouse, second, recent->viewport()->mapToGlobal(second));
  QApplication::sendEvent(recent->viewport(), &right_click);
  desk.choose_in_menu("Remove from this list");
  EXPECT_THAT(desk.studio->preferences.recent_projects(),
              testing::ElementsAre(desk.home / "Halftune/second/project.toml"));
}

TEST_F(StartPage, HelpOpensTheInstalledManualAndFollowsItsLinks) {
  desk.press(Qt::Key_F1);
  auto* manual = desk.find<QTextBrowser>("Manual");
  EXPECT_EQ(manual->textCursor().block().text(), "Manual");
  Q_EMIT manual->anchorClicked(QUrl("docs/settings.md#train"));
  EXPECT_EQ(manual->textCursor().block().text(), "[train]");
  desk.enter("Find on this page", "train.optimizer");
  EXPECT_EQ(manual->textCursor().selectedText(), "train.optimizer");
  desk.click("Back");
  EXPECT_EQ(manual->source().fileName(), "README.md");

  const QList<QAction*> entries = desk.window->menuBar()->actions().back()->menu()->actions();
  for (QAction* entry : entries) {
    if (entry->isSeparator()) continue;
    entry->trigger();
    EXPECT_EQ(QApplication::activeModalWidget(), nullptr) << entry->text().toStdString();
    EXPECT_GT(manual->toPlainText().size(), 1000);
  }
}

}  // namespace
}  // namespace halftune
