#include <QPushButton>
#include <mutex>
#include <thread>

#include "formats/safetensors.h"
#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

// tests/test_native.py makes each model, and runs these with its files' paths in the environment.
namespace halftune {
namespace {

class FlowModel : public testing::Test {
 protected:
  FlowModel() { fs::copy(resource_path("demo/pictures"), desk.home / "robots"); }

  static fs::path file_of(const char* part) { return to_path(qEnvironmentVariable(part)); }

  bool offers(const QString& name) const {
    return std::ranges::any_of(desk.window->findChildren<QWidget*>(), [&](const QWidget* widget) {
      return widget->isVisible() && widget->isEnabled() &&
             (widget->accessibleName() == name || widget->property("text") == name);
    });
  }

  void create_and_train() {
    desk.click("Create project");
    desk.click("Next: settings");
    desk.enter("Steps", "2");
    desk.show_section("All settings");
    desk.enter("Resolution", "64");
    desk.enter("Warm-up steps", "0");
    desk.enter("Sampling steps", "2");
    wait_until("the check", [&] { return !desk.studio->check.under_way(); });
    desk.wait_for("Ready to train");
    for (const char* name : {"Min-SNR gamma", "Clip skip", "Sampler", "Train the text encoder"})
      EXPECT_FALSE(offers(name)) << name;
    for (const char* name : {"Task", "Timestep shift"}) EXPECT_TRUE(offers(name)) << name;
    desk.train_to_the_end();
    desk.click("Inspector");
    desk.find<QWidget>("Inspector's panels");
    EXPECT_THAT(desk.studio->run.log().inspections, testing::Not(testing::IsEmpty()));
    EXPECT_FALSE(desk.shows("Nothing to inspect yet"));
    desk.click("See the results");
  }

  Desk desk;
};

TEST_F(FlowModel, GoesFromItsFileToAnExport) {
  desk.click("ControlNet");
  desk.drop("Choose a model", file_of("TRANSFORMER"));
  desk.drop("Choose your images", desk.home / "robots");
  desk.wait_for(to_qt(file_of("VAE").stem()));
  desk.wait_for("12 images");
  EXPECT_FALSE(offers("ControlNet"));
  if (offers("Base or distilled")) {
    EXPECT_FALSE(offers("Create project"));
    desk.pick("Base or distilled", "Base");
  }
  if (const fs::path adapter = file_of("TRAINING_ADAPTER"); !adapter.empty()) {
    desk.click("Choose the training adapter");
    desk.answer_file_dialog(adapter);
  }
  create_and_train();

  const FamilySpec& family = *desk.studio->document.kind().family;
  EXPECT_EQ(desk.find<QWidget>("CFG scale")->property("text").toDouble(), family.base_sampling.guidance);
  EXPECT_FALSE(offers("Sampler"));
  desk.pick("Saved step", "Saved step 2");
  desk.type("Strength", "0");
  desk.click("Generate");
  desk.wait_for("robots-try-2.png");
  const fs::path output = desk.studio->document.settings().output.dir;
  EXPECT_TRUE(read_file(output / "previews/robots-try-2.png") ==
              read_file(output / "previews/robots-000000-1.png"));

  desk.click("Export…");
  desk.answer_file_dialog(desk.home / "mine.safetensors");
  desk.wait_for("Exported to");
  EXPECT_EQ(fingerprint(read_safetensors(desk.home / "mine.safetensors").tensors),
            fingerprint(read_safetensors(output / "robots.safetensors").tensors));
}

// These are for a family that edits images, and has no training adapter.
class EditingModel : public FlowModel {};

TEST_F(EditingModel, AloneItAsksForWhatItLacks) {
  fs::copy(file_of("TRANSFORMER"), desk.home / "turbo.safetensors");
  desk.drop("Choose a model", desk.home / "turbo.safetensors");
  desk.drop("Choose your images", desk.home / "robots");
  for (const char* words : {"Its name suggests distilled", "qwen_3_4b.safetensors", "flux2-vae.safetensors"})
    desk.wait_for(words);

  desk.click("Download the VAE");
  desk.wait_for("HF_HUB_OFFLINE");
  desk.click("Choose the VAE");
  desk.answer_file_dialog(file_of("TEXT_ENCODER"));
  desk.wait_for("needs FLUX.2's VAE. Get");
  for (const auto& [button, part] :
       {std::pair{"Choose the VAE", "VAE"}, {"Choose the text encoder", "TEXT_ENCODER"}}) {
    desk.click(button);
    desk.answer_file_dialog(file_of(part));
    wait_until("the model to be read", [&] { return !desk.shows("Reading…"); });
  }
  desk.pick("Base or distilled", "Distilled (Turbo)");
  desk.wait_for("Choose the base model");
  EXPECT_FALSE(offers("Create project"));

  desk.pick("Base or distilled", "Base");
  desk.click("Create project");
  desk.find<QPushButton>("Next: settings");
  const ModelSettings& model = desk.studio->document.settings().model;
  EXPECT_EQ(model.variant, Variant::base);
  EXPECT_EQ(model.text_encoder, file_of("TEXT_ENCODER"));
  EXPECT_EQ(model.vae, file_of("VAE"));
}

TEST_F(EditingModel, ASecondDownloadDoesNotCancelTheFirst) {
  std::mutex mutex;
  ModelSettings asked;
  desk.download = [&](const ModelSettings& model, const auto&, const std::stop_token& stop) {
    if (model.vae.empty() && model.text_encoder.empty()) return;
    {
      const std::scoped_lock lock(mutex);
      asked = model;
    }
    while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    throw Interrupted();
  };
  fs::copy(file_of("TRANSFORMER"), desk.home / "alone.safetensors");
  desk.drop("Choose a model", desk.home / "alone.safetensors");
  desk.click("Download the text encoder");
  desk.click("Download the VAE");
  wait_until("the second download", [&] {
    const std::scoped_lock lock(mutex);
    return !asked.vae.empty();
  });
  desk.open_window();
  EXPECT_EQ(asked.text_encoder.filename(), "qwen_3_4b.safetensors");
}

TEST_F(EditingModel, LearnsAnEditFromPairs) {
  fs::copy(resource_path("demo/pictures"), desk.home / "before");
  desk.drop("Choose a model", file_of("TRANSFORMER"));
  desk.drop("Choose your images", desk.home / "robots");
  desk.pick("Base or distilled", "Base");
  desk.drop("An edit", desk.home / "before");
  EXPECT_TRUE(desk.shows("paired by name"));
  create_and_train();
  const DatasetSettings& dataset = desk.studio->document.settings().datasets.at(0);
  EXPECT_EQ(dataset.references, desk.home / "before");
  EXPECT_EQ(dataset.trigger, "");
  desk.pick("Saved step", "Saved step 2");
  desk.click("Generate");
  desk.wait_for("robots-try-2.png");
}

}  // namespace
}  // namespace halftune
