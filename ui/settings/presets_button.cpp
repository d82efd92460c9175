#include "project/saved_presets.h"
#include "project/snapshot.h"
#include "ui/common/context_menu.h"
#include "ui/common/name_dialog.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/settings/page_parts.h"

namespace halftune {
namespace {

constexpr const char* preset_topic = "preset";

class PresetMenu final : public QObject {
 public:
  PresetMenu(Studio& studio, QPushButton* opener) : QObject(opener), studio_(studio), opener_(opener) {
    connect(opener, &QPushButton::clicked, this, [this] {
      files_.append(
          saved_presets, [this](const std::vector<SavedPreset>& presets) { open(presets); }, complaint());
    });
  }

 private:
  Background::Failed complaint() {
    return [this](const QString& problem) { studio_.notices.post({.topic = preset_topic, .text = problem}); };
  }

  void open(const std::vector<SavedPreset>& presets) {
    auto* menu = new QMenu(opener_);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    menu->addAction("Save as a preset…", this, [this, presets] { ask_and_save(presets); });
    menu->addSeparator();
    const ProjectKind kind = studio_.document.kind();
    for (const SavedPreset& preset : presets) {
      if (preset.suits(kind.medium, kind.task) || !preset.problem.empty())
        menu->addAction("Apply " + without_mnemonic(to_qt(preset.name)), this,
                        [this, preset] { apply(preset); });
    }
    if (!presets.empty()) {
      menu->addSeparator();
      QMenu* deleting = menu->addMenu("Delete");
      for (const SavedPreset& preset : presets)
        deleting->addAction(without_mnemonic(to_qt(preset.name)), this,
                            [this, name = preset.name] { ask_and_delete(name); });
    }
    menu->popup(opener_->mapToGlobal(opener_->rect().bottomLeft()));
  }

  void ask_and_save(const std::vector<SavedPreset>& presets) {
    ask_for_name(
        opener_, "Save the preset",
        "A preset keeps how this project trains, but not its model, data, trigger or prompts. The Start page "
        "then offers it for new projects.",
        {}, [this, presets](const QString& name) {
          if (std::ranges::count(presets, name.toStdString(), &SavedPreset::name) == 0) return save(name);
          ask(opener_, "Replace the preset?", "There is already one called " + name + '.',
              {{"Cancel", {}}, {"Replace it", [this, name] { save(name); }}});
        });
  }

  void save(const QString& name) {
    Q_EMIT studio_.about_to_save();
    files_.append(
        [name, settings = studio_.document.settings(), kind = studio_.document.kind()] {
          save_preset(name.toStdString(), settings, kind.medium, kind.family);
        },
        [this, name] { studio_.notices.post({preset_topic, Mood::good, "Saved the preset " + name + '.'}); },
        complaint());
  }

  void ask_and_delete(const std::string& name) {
    const auto remove = [this, name] {
      files_.append([name] { fs::remove(preset_file(name)); }, [] {}, complaint());
    };
    ask(opener_, "Delete the preset?", to_qt(name) + " goes for good. No project changes.",
        {{"Cancel", {}}, {"Delete it", remove}});
  }

  void apply(const SavedPreset& preset) {
    if (!preset.problem.empty()) return complaint()(to_qt(preset.problem));
    Q_EMIT studio_.about_to_save();
    const Settings before = studio_.document.settings();
    try {
      studio_.document.edit("the preset " + to_qt(preset.name), [&](Settings& settings) {
        settings = with_saved_preset(settings, preset, studio_.document.kind().family);
      });
    } catch (const InputError& error) {
      return complaint()(to_qt(concat("The preset ", preset.name, " cannot be used. ", error.what())));
    }
    QStringList keys;
    for (const SettingChange& change : compare_settings(before, studio_.document.settings()))
      keys << to_qt(change.key);
    studio_.notices.post(
        {preset_topic, Mood::good, "The preset changed " + counted(keys.size(), "setting") + '.'});
    Q_EMIT studio_.settings_restored(keys);
  }

  Studio& studio_;
  QPushButton* opener_;
  Background files_;
};

}  // namespace

QPushButton* make_presets_button(Studio& studio) {
  QPushButton* opener = button("Presets", "bookmark", {});
  new PresetMenu(studio, opener);
  return opener;
}

}  // namespace halftune
