#include <QComboBox>
#include <QImage>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QScrollBar>
#include <QTableWidget>
#include <QTreeWidget>
#include <algorithm>

#include "data/images/control.h"
#include "project/idle_keys.h"
#include "tests/ui/support/desk.h"
#include "ui/common/text.h"
#include "ui/common/thumbnails.h"

namespace halftune {
namespace {

class TasksTest : public testing::Test {
 protected:
  void SetUp() override { fs::copy(resource_path("demo/pictures"), desk.home / "robots"); }

  void begin_project(const QString& task) {
    desk.drop("Choose a model", resource_path("demo/base.safetensors"));
    desk.drop("Choose your images", desk.home / "robots");
    desk.click(task);
  }

  void create_project() {
    desk.click("Create project");
    desk.wait_for("12 images");
    wait_until("the check", [this] { return desk.studio->check.report() != nullptr; });
  }

  void train_briefly(BasePrecision base = BasePrecision::fp32) {
    desk.studio->document.edit("shortening", [base](Settings& edited) {
      edited.train.steps = 4;
      edited.train.batch_size = 1;
      edited.train.warmup_steps = 0;
      edited.checkpoint.every = 2;
      edited.preview.steps = 2;
      edited.preview.prompts.resize(2);
      // A try reads the export, and should equal the preview.
      edited.output.dtype = Precision::fp32;
      edited.precision.base = base;
      if (base == BasePrecision::nf4) edited.precision.compute = Precision::fp32;
    });
    desk.train_to_the_end();
    desk.wait_for(to_qt(concat("Training has finished. Your ", result_noun(settings().task), " is")));
  }

  const Settings& settings() const { return desk.studio->document.settings(); }

  QImage preview(std::int64_t step) const {
    return QImage(to_qt(desk.studio->run.log().output().preview(step, 0)));
  }

  QImage try_named(const std::string& ending) {
    const std::string name = settings().output.name + ending;
    desk.click("Generate");
    desk.wait_for(to_qt(name));
    return QImage(to_qt(settings().output.dir / "previews" / name));
  }

  void expect_a_try_to_repeat_the_preview() {
    desk.click("Results");
    desk.wait_for_rows("Previews by prompt and step", 3);
    ASSERT_FALSE(preview(4).isNull());
    EXPECT_TRUE(preview(4) != preview(0));
    EXPECT_TRUE(try_named("-try-4.png") == preview(4));
  }

  // Returns what ComfyUI's folder of that name then holds.
  std::vector<fs::path> copied_to_comfy(const std::string& kind) {
    const fs::path folder = desk.home / "ComfyUI/models" / kind;
    fs::create_directories(folder);
    // As remembered from an earlier LoRA.
    fs::create_directories(desk.home / "ComfyUI/models/loras");
    desk.studio->preferences.set_comfy_folder(desk.home / "ComfyUI/models/loras");
    desk.click("Copy to ComfyUI");
    desk.wait_for(to_qt(concat("models/", kind, "/", settings().output.name, "-step4.safetensors")));
    return {fs::directory_iterator(folder), {}};
  }

  void export_to(const fs::path& path) {
    desk.click("Export…");
    desk.answer_file_dialog(path);
    desk.wait_for("Exported to");
  }

  QStringList rows_of(const QString& table, int columns = 1) {
    const auto* tree = desk.find<QTreeWidget>(table);
    QStringList rows;
    for (int row = 0; row < tree->topLevelItemCount(); ++row) {
      QStringList cells;
      for (int column = 0; column < columns; ++column) cells << tree->topLevelItem(row)->text(column);
      rows << cells.join(' ');
    }
    return rows;
  }

  std::string choices_in(const QString& name) {
    const auto* box = desk.find<QComboBox>(name);
    QStringList choices;
    for (int index = 0; index < box->count(); ++index) choices << box->itemText(index);
    return choices.join(", ").toStdString();
  }

  QColor middle_of_control(const QString& name = "Control image") {
    const QImage shown = desk.find<QWidget>(name)->grab().toImage();
    return shown.pixelColor(shown.rect().center());
  }

  Desk desk;
};

TEST_F(TasksTest, AControlNetFromItsEdgesToComfyUI) {
  begin_project("ControlNet");
  EXPECT_FALSE(desk.shows("Trigger words"));
  create_project();
  EXPECT_EQ(settings().datasets.at(0).trigger, "");
  desk.wait_for("edges at 100 to 200");
  const auto shows_edges = [this] {
    const QImage shown =
        desk.find<QWidget>("Control image")->grab().toImage().convertToFormat(QImage::Format_Grayscale8);
    const uchar* line = shown.constScanLine(shown.height() / 2);
    return *std::max_element(line, line + shown.width()) > 200;
  };
  wait_until("edges", shows_edges);
  const auto set_thresholds = [this](ControlNetSettings canny) {
    desk.studio->document.edit("thresholds", [&](Settings& edited) { edited.controlnet = canny; });
  };
  set_thresholds({2000, 2040});
  wait_until("no edges", [&] { return middle_of_control() == Qt::black && !shows_edges(); });
  set_thresholds({250, 400});

  train_briefly();
  EXPECT_TRUE(rows_of("Precision", 3).contains("controlnet trainable fp32"));
  EXPECT_FALSE(rows_of("Precision", 2).contains("controlnet not loaded"));
  expect_a_try_to_repeat_the_preview();
  const auto* grid = desk.find<QTableWidget>("Previews by prompt and step");
  EXPECT_GT(grid->columnWidth(0), 1.8 * grid->rowHeight(0));
  desk.type("Strength", "0");
  EXPECT_TRUE(try_named("-try-4-2.png") == preview(0));

  const fs::path photo = desk.home / "robots/03-night.png";
  desk.click("Choose a control image");
  desk.answer_file_dialog(photo);
  const auto left_half_of = [](const QImage& wide) {
    return wide.copy(0, 0, 64, 64).convertToFormat(QImage::Format_RGB32);
  };
  const Image whole = load_image(photo, {64, 64});
  EXPECT_TRUE(left_half_of(try_named("-try-4-3.png")) == to_qt(canny_edges(whole, 250, 400)));
  desk.click("Use its edges");
  EXPECT_TRUE(left_half_of(try_named("-try-4-4.png")) == to_qt(whole));

  export_to(desk.home / "mine");
  const std::vector<fs::path> copied = copied_to_comfy("controlnet");
  ASSERT_EQ(copied.size(), 1);
  EXPECT_EQ(fs::file_size(copied[0]), fs::file_size(desk.home / "mine/diffusion_pytorch_model.safetensors"));
}

TEST_F(TasksTest, ControlsFromAFolderAreShownAndAMissingOneIsNamed) {
  QImage green(64, 64, QImage::Format_RGB32);
  green.fill(Qt::green);
  fs::create_directories(desk.home / "robots/depth");
  for (const char* name : {"01-meadow.png", "03-night.png"})
    green.save(to_qt(desk.home / "robots/depth" / name));
  begin_project("ControlNet");
  desk.click("My control images");
  desk.answer_file_dialog(desk.home / "robots/depth");
  create_project();
  EXPECT_EQ(settings().datasets.at(0).controls, desk.home / "robots/depth");
  desk.wait_for("control depth/01-meadow.png");
  wait_until("the control", [this] { return middle_of_control() == Qt::green; });
  desk.click_row("Images", 1);
  desk.wait_for("It has no control image");
  EXPECT_NE(middle_of_control(), Qt::green);
  desk.click("Settings");
  desk.wait_for("2 from files");
}

TEST_F(TasksTest, ReferencesAreShownBesideTheirImagesAndAMissingOneIsNamed) {
  QImage green(40, 96, QImage::Format_RGB32);
  green.fill(Qt::green);
  fs::create_directories(desk.home / "robots/before");
  begin_project("LoRA");
  create_project();
  green.save(to_qt(desk.home / "robots/before/01-meadow.png"));
  desk.studio->document.edit("pairing", [this](Settings& edited) {
    edited.datasets.at(0).references = desk.home / "robots/before";
  });
  desk.wait_for("reference before/01-meadow.png");
  wait_until("the reference", [this] { return middle_of_control("Reference image") == Qt::green; });
  desk.click_row("Images", 1);
  desk.wait_for("It has no reference image");
  desk.click("Settings");
  desk.wait_for("takes no reference images");
}

TEST_F(TasksTest, AnEmbeddingFromItsWordToComfyUI) {
  begin_project("Embedding");
  EXPECT_EQ(desk.find<QLineEdit>("Trigger words")->text(), "ohwx person");
  desk.type("Trigger words", "sks ball");
  create_project();
  desk.click("Settings");
  desk.wait_for("“sks”");
  desk.enter("New word", "ohwx");
  desk.click("Dataset");
  desk.wait_for("Trains on: ohwx sks ball, a robot in a meadow");
  desk.studio->undo();

  train_briefly(BasePrecision::nf4);
  EXPECT_TRUE(rows_of("Precision", 3).contains("unet frozen nf4 + fp32"));
  EXPECT_TRUE(rows_of("Precision", 2).contains("text_encoder embedding trainable"));
  expect_a_try_to_repeat_the_preview();
  EXPECT_FALSE(desk.shows("Strength"));
  export_to(desk.home / "mine.safetensors");
  EXPECT_EQ(fs::file_size(copied_to_comfy("embeddings").at(0)),
            fs::file_size(desk.home / "mine.safetensors"));
  EXPECT_TRUE(desk.shows("embedding:robots-step4"));
}

TEST_F(TasksTest, AFullFineTuneWithRegularizationImagesThatAreYetToBeGenerated) {
  begin_project("Full fine-tune");
  desk.type("Class prompt", "a cat");
  create_project();
  desk.wait_for("12 images · 24 regularization images to generate");
  EXPECT_EQ(desk.studio->library.problem(), "");
  desk.pick("Which images to show", "Regularization images");
  desk.wait_for("No regularization images yet");
  desk.click("Settings");
  desk.wait_for("Dataset 2: regularization images");
  EXPECT_TRUE(desk.shows("what kind of thing the subject is"));
  desk.enter("Regularization images to generate", "2");
  desk.wait_for("2 to generate when training starts");

  train_briefly();
  EXPECT_EQ(rows_of("Precision").filter("unet"), QStringList{"unet"});
  EXPECT_TRUE(rows_of("Precision", 3).contains("unet trainable fp32"));
  desk.click("Dataset");
  desk.wait_for_rows("Images", 2);
  desk.wait_for("12 images · 2 regularization images");
  expect_a_try_to_repeat_the_preview();
  export_to(desk.home / "mine.safetensors");
  EXPECT_EQ(shared_engine().describe({.path = desk.home / "mine.safetensors"}).resolution, 64);
  EXPECT_EQ(shared_engine().describe({.path = copied_to_comfy("checkpoints").at(0)}).resolution, 64);

  desk.click("History");
  desk.wait_for_rows("Runs", 1);
  const QStringList facts = rows_of("Run settings");
  EXPECT_TRUE(facts.contains("Finished model") && facts.contains("Task") && facts.contains("Prior weight"));
  EXPECT_TRUE(facts.contains("Data, dataset 2"));
  EXPECT_FALSE(facts.contains("Rank") || facts.contains("Vectors"));
}

TEST_F(TasksTest, WhatAnotherTaskWasToldOnTheStartPageIsLeftOut) {
  begin_project("ControlNet");
  desk.drop("My control images", resource_path("demo/edges"));
  desk.click("Full fine-tune");
  desk.click("Choose regularization images");
  desk.answer_file_dialog(resource_path("demo/mushrooms"));
  desk.wait_for("Its class, as in mushrooms");
  desk.click("LoRA");
  create_project();
  desk.wait_for("12 images · 5 regularization images");
  EXPECT_EQ(settings().datasets.at(0).controls, "");
  EXPECT_EQ(settings().datasets.at(1).generate, 0);
}

TEST_F(TasksTest, TheFormAndTheQueueFollowTheTask) {
  desk.open(desk.write_project());
  desk.click("Settings");
  desk.show_section("All settings");
  wait_until("the family", [&] { return desk.studio->document.kind().family != nullptr; });
  for (const auto& [task, formats] : {std::pair{TaskKind::controlnet, "the usual: diffusers, diffusers"},
                                      {TaskKind::embedding, "the usual: single_file, single_file"},
                                      {TaskKind::full, "the usual: single_file, single_file, diffusers"}}) {
    desk.pick("Task", to_qt(name_of(task)));
    EXPECT_EQ(choices_in("Export format"), formats);
    for (const Setting& setting : schema()) {
      // The project sets a rank, which stays in view until it is cleared.
      const bool wanted = (setting.applies_to(task) && setting.applies_to(&family_named("sd1"))) ||
                          setting.key == "adapter.rank";
      const auto rows = desk.window->findChildren<QWidget*>(to_qt(setting.numbered_key(0)));
      const bool waits =
          std::ranges::count(idle_keys(settings(), Medium::images), setting.key, &IdleKey::key) > 0;
      EXPECT_EQ(std::ranges::any_of(rows, &QWidget::isVisible), wanted && setting.key != "format" && !waits)
          << setting.key;
    }
  }
  EXPECT_TRUE(desk.shows("It has no effect on this task."));
  desk.click("Undo");
  desk.click("Queue");
  EXPECT_THAT(choices_in("Setting to vary"), testing::HasSubstr("Vectors"));
  EXPECT_THAT(choices_in("Setting to vary"), testing::Not(testing::HasSubstr("Rank")));
}

TEST_F(TasksTest, ARunOfSeveralProcessesSaysSo) {
  const fs::path project = desk.write_project();
  desk.open(project);
  RunLog log{.project = load_project(project), .stored_status = RunStatus::stopped};
  log.add(StartedEvent{.steps = 4, .device = "cpu", .processes = 3});
  log.add(StepEvent{.step = 1, .seconds = 1});
  desk.studio->run.show(std::move(log));
  desk.click("Training");
  desk.wait_for("on cpu, the first of 3 processes.");
  EXPECT_TRUE(desk.shows("·  3 processes"));
}

TEST_F(TasksTest, TheLogKeepsItsLastLineInViewWhenItShrinks) {
  const fs::path project = desk.write_project();
  desk.open(project);
  RunLog log{.project = load_project(project), .stored_status = RunStatus::stopped};
  for (int line = 1; line <= 40; ++line) log.add(WarningEvent{concat("Line ", line)});
  desk.studio->run.show(std::move(log));
  desk.click("Training");
  desk.wait_for("Line 40");
  auto* view = desk.find<QPlainTextEdit>("Log");
  view->setFixedHeight(200);
  const int end = view->verticalScrollBar()->maximum();
  view->setFixedHeight(60);
  EXPECT_GT(view->verticalScrollBar()->maximum(), end);
  EXPECT_EQ(view->verticalScrollBar()->value(), view->verticalScrollBar()->maximum());
}

}  // namespace
}  // namespace halftune
