#include "ui/settings/settings_form.h"

#include <QScrollBar>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

struct SectionPlan {
  const char* title;
  std::vector<const char*> keys;
};

std::vector<SectionPlan> basic_sections() {
  return {{"Training", {"model.path", "train.steps", "adapter.rank"}},
          {"Results", {"output.name", "preview.prompts"}}};
}

std::vector<SectionPlan> advanced_sections() {
  return {{"Learning",
           {"train.learning_rate", "train.text_encoder_learning_rate", "train.lora_plus", "train.schedule",
            "train.cycles", "train.warmup_steps", "train.epochs", "train.batch_size", "train.accumulation",
            "train.seed"}},
          {"Optimizer",
           {"train.optimizer", "train.weight_decay", "train.clip_norm", "train.beta1", "train.beta2",
            "train.prodigy_coefficient"}},
          {"Loss and noise",
           {"train.loss", "train.huber_c", "train.huber_schedule", "train.min_snr_gamma",
            "train.noise_offset", "train.min_timestep", "train.max_timestep"}},
          {"Validation", {"validation.share", "validation.every", "validation.timesteps"}},
          {"Adapter",
           {"adapter.alpha", "adapter.targets", "adapter.conv_rank", "adapter.conv_alpha", "adapter.dropout",
            "adapter.text_encoder", "adapter.init_from"}},
          {"Picture sizes", {"train.resolution", "train.buckets"}},
          {"Model", {"model.vae", "model.prediction", "model.zero_terminal_snr", "model.clip_skip"}},
          {"Precision",
           {"precision.base", "precision.overrides", "precision.initial_scale", "precision.growth_interval"}},
          {"This machine", {"train.device", "train.recompute", "train.threads", "cache.limit_gib"}},
          {"Previews",
           {"preview.every", "preview.negative_prompt", "preview.sampler", "preview.steps",
            "preview.guidance", "preview.seed", "preview.width", "preview.height"}},
          {"Saving",
           {"checkpoint.every", "checkpoint.minutes", "checkpoint.keep", "output.dir", "output.dtype",
            "output.format"}}};
}

std::vector<const char*> dataset_keys() {
  std::vector<const char*> keys;
  for (const Setting& setting : schema()) {
    if (setting.per_dataset()) keys.push_back(setting.key.c_str());
  }
  return keys;
}

bool takes_tab(const QWidget* widget) {
  return (widget->focusPolicy() & Qt::TabFocus) != 0 && widget->focusProxy() == nullptr;
}

QPushButton* link_button(const QString& text, const std::function<void()>& on_click) {
  QPushButton* made = button(text, {}, on_click);
  set_look(made, "link");
  return made;
}

}  // namespace

SettingsForm::SettingsForm(Studio& studio)
    : studio_(studio),
      datasets_(column({})),
      advanced_(button("Advanced", "chevron-right", {})),
      nothing_(label("No setting matches.", "muted")) {
  advanced_->setCheckable(true);
  set_look(advanced_, "disclosure");
  QBoxLayout* all = column({datasets_});
  const auto add = [&](const std::vector<SectionPlan>& plans, bool advanced) {
    for (const SectionPlan& plan : plans) {
      sections_.push_back(make_section(row({label(plan.title, "heading")}), plan.keys, advanced));
      all->addWidget(sections_.back().card);
    }
  };
  add(basic_sections(), false);
  all->addWidget(advanced_);
  add(advanced_sections(), true);
  all->addWidget(nothing_, 0, Qt::AlignCenter);
  all->addStretch(1);
  all->setContentsMargins(0, 0, small_gap, 0);
  area_ = scrolling(all);
  setLayout(column({area_}));

  connect(advanced_, &QPushButton::toggled, this, &SettingsForm::show_matching);
  connect(advanced_, &QPushButton::clicked, this, [this] {
    // Once the layout has grown.
    QTimer::singleShot(50, this, [this] {
      area_->verticalScrollBar()->setValue(advanced_->isChecked() ? advanced_->y() : 0);
    });
  });
  connect(&studio.document, &ProjectDocument::changed, this, &SettingsForm::follow_datasets);
  show_matching();
}

SettingsForm::Section SettingsForm::make_section(QLayout* heading, const std::vector<const char*>& keys,
                                                 bool advanced, std::size_t dataset) {
  Section section{.advanced = advanced};
  QBoxLayout* rows = column({heading});
  for (const char* key : keys)
    rows->addWidget(section.rows.emplace_back(new SettingRow(studio_, *find_setting(key), dataset)));
  section.card = card(rows);
  return section;
}

QLayout* SettingsForm::dataset_heading(std::size_t dataset) {
  const std::size_t count = studio_.document.settings().datasets.size();
  QBoxLayout* heading =
      row({label(count == 1 ? "Dataset" : QString("Dataset %1").arg(dataset + 1), "heading"), free_space});
  if (count > 1) {
    heading->addWidget(link_button("Remove from the project", [this, dataset] {
      Q_EMIT studio_.about_to_save();
      studio_.document.edit("removing a folder", [&](Settings& settings) {
        settings.datasets.erase(settings.datasets.begin() + static_cast<std::ptrdiff_t>(dataset));
      });
    }));
  }
  if (dataset + 1 == count) {
    heading->addWidget(link_button("Add a folder…", [this] {
      choose_folder(this, "Add a folder of pictures", [this](const fs::path& folder) {
        studio_.document.edit("adding a folder",
                              [&](Settings& settings) { settings.datasets.push_back({.path = folder}); });
      });
    }));
  }
  return heading;
}

void SettingsForm::follow_datasets() {
  const std::size_t count = studio_.document.settings().datasets.size();
  if (count == dataset_sections_.size()) return;
  clear_layout(datasets_);
  dataset_sections_.clear();
  for (std::size_t dataset = 0; dataset < count; ++dataset) {
    dataset_sections_.push_back(make_section(dataset_heading(dataset), dataset_keys(), false, dataset));
    datasets_->addWidget(dataset_sections_.back().card);
  }
  // New widgets join the end of the Tab order, so each is put in front of the first fixed one.
  QWidget* previous = sections_.front().rows.front()->focusProxy();
  do {
    previous = previous->previousInFocusChain();
  } while (!takes_tab(previous));
  for (const Section& section : dataset_sections_) {
    for (QWidget* part : section.card->findChildren<QWidget*>()) {
      if (takes_tab(part)) setTabOrder(std::exchange(previous, part), part);
    }
  }
  show_matching();
}

void SettingsForm::search(const QString& words) {
  words_ = words.split(' ', Qt::SkipEmptyParts);
  show_matching();
}

void SettingsForm::show_matching() {
  bool any = false;
  for (const auto* group : {&dataset_sections_, &sections_}) {
    for (const Section& section : *group) {
      bool has_rows = false;
      for (SettingRow* one : section.rows) {
        const bool tucked_away = section.advanced || !one->setting().basic;
        const bool shown = words_.isEmpty() ? advanced_->isChecked() || !tucked_away : one->matches(words_);
        one->setVisible(shown);
        has_rows = has_rows || shown;
      }
      section.card->setVisible(has_rows);
      any = any || has_rows;
    }
  }
  advanced_->setVisible(words_.isEmpty());
  advanced_->setIcon(themed_icon(advanced_->isChecked() ? "chevron-down" : "chevron-right"));
  nothing_->setVisible(!any);
}

void SettingsForm::reveal(const QString& key) {
  for (const auto* group : {&dataset_sections_, &sections_}) {
    for (const Section& section : *group) {
      for (SettingRow* one : section.rows) {
        if (one->objectName() != key && to_qt(one->setting().key) != key) continue;
        if (one->isHidden()) advanced_->setChecked(true);
        one->setFocus(Qt::TabFocusReason);
        QTimer::singleShot(50, one, [this, one] { area_->ensureWidgetVisible(one, 0, 120); });
        return;
      }
    }
  }
}

}  // namespace halftune
