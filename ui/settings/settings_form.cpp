#include "ui/settings/settings_form.h"

#include <QScrollBar>
#include <algorithm>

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
  return {{"Training", {"model.path", "train.steps", "adapter.rank", "train.dpo_beta"}},
          {"Embedding", {"embedding.token", "embedding.start_word", "embedding.vectors"}},
          {"Results", {"output.name", "preview.prompts"}}};
}

std::vector<SectionPlan> advanced_sections() {
  return {
      {"What trains", {"task", "adapter.text_encoder", "adapter.init_from"}},
      {"Learning",
       {"train.learning_rate", "train.text_encoder_learning_rate", "train.lora_plus", "train.schedule",
        "train.cycles", "train.warmup_steps", "train.epochs", "train.batch_size", "train.accumulation",
        "train.seed"}},
      {"Optimizer",
       {"train.optimizer", "train.weight_decay", "train.clip_norm", "train.beta1", "train.beta2",
        "train.prodigy_coefficient", "train.ema_decay"}},
      {"Loss and noise",
       {"train.loss", "train.huber_c", "train.huber_schedule", "train.min_snr_gamma", "train.noise_offset",
        "train.timestep_sampling", "train.timestep_shift", "train.min_timestep", "train.max_timestep",
        "train.prior_weight"}},
      {"Validation", {"validation.share", "validation.every", "validation.timesteps"}},

      {"LoRA",
       {"adapter.kind", "adapter.factor", "adapter.alpha", "adapter.scale", "adapter.targets",
        "adapter.conv_rank", "adapter.conv_alpha", "adapter.dropout"}},
      {"Canny edges", {"controlnet.canny_low", "controlnet.canny_high"}},
      {"Image sizes", {"train.resolution", "train.buckets"}},
      {"Sequences", {"train.sequence_length", "train.pack"}},
      {"Model",
       {"model.chat_template", "model.enable_thinking", "model.variant", "model.text_encoder", "model.vae",
        "model.training_adapter", "model.prediction", "model.zero_terminal_snr", "model.clip_skip"}},
      {"Precision",
       {"precision.base", "precision.compute", "precision.matmul", "precision.overrides", "precision.tf32",
        "precision.initial_scale", "precision.growth_interval"}},
      {"This machine",
       {"train.device", "train.memory_limit_gib", "train.recompute", "train.offload", "train.fast",
        "train.threads", "cache.limit_gib"}},
      {"Previews",
       {"preview.every", "preview.negative_prompt", "preview.controls", "preview.references", "preview.ema",
        "preview.score", "preview.sampler", "preview.steps", "preview.guidance", "preview.chat",
        "preview.max_tokens", "preview.temperature", "preview.top_p", "preview.seed", "preview.width",
        "preview.height"}},
      {"Saving",
       {"checkpoint.every", "checkpoint.minutes", "checkpoint.keep", "output.dir", "output.dtype",
        "output.format", "output.metadata", "output.ema", "output.tensorboard"}}};
}

// In front for regularization images, and under Advanced for others.
constexpr std::string_view generate_key = "dataset.generate";

std::vector<const char*> dataset_keys(bool advanced) {
  std::vector<const char*> keys;
  for (const Setting& setting : schema()) {
    if (setting.per_dataset() && (setting.basic != advanced || setting.key == generate_key))
      keys.push_back(setting.key.c_str());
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
      basic_sections_(column({})),
      advanced_datasets_(column({})),
      advanced_sections_(column({})),
      advanced_(button("Advanced", "chevron-right", {})),
      nothing_(label("No setting matches.", "muted")) {
  advanced_->setCheckable(true);
  set_look(advanced_, "disclosure");
  QBoxLayout* all = column({datasets_, basic_sections_, advanced_, advanced_datasets_, advanced_sections_});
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
  connect(&studio.document, &ProjectDocument::changed, this, &SettingsForm::follow_document);
  connect(&studio.document, &ProjectDocument::family_changed, this, &SettingsForm::follow_document);
  connect(&studio.document, &ProjectDocument::medium_changed, this, &SettingsForm::follow_document);
}

bool SettingsForm::Section::offers(const SettingRow& row) const {
  return row.matters() && (row.setting().key != generate_key || advanced != of_regularization_images);
}

std::vector<const SettingsForm::Section*> SettingsForm::all_sections() const {
  std::vector<const Section*> all;
  for (const auto* group : {&dataset_sections_, &dataset_options_, &sections_}) {
    for (const Section& section : *group) all.push_back(&section);
  }
  std::ranges::stable_sort(all, {}, &Section::advanced);
  return all;
}

SettingsForm::Section SettingsForm::make_section(const QString& title, const std::vector<const char*>& keys,
                                                 bool advanced, std::optional<std::size_t> dataset) {
  Section section{.title = label(title, "heading"), .advanced = advanced};
  QBoxLayout* heading = row({section.title, free_space});
  if (dataset && !advanced) add_dataset_links(heading, *dataset);
  QBoxLayout* rows = column({heading});
  for (const char* key : keys)
    rows->addWidget(
        section.rows.emplace_back(new SettingRow(studio_, *find_setting(key), dataset.value_or(0))));
  section.card = card(rows);
  return section;
}

void SettingsForm::add_dataset_links(QBoxLayout* heading, std::size_t dataset) {
  const std::size_t count = studio_.document.settings().datasets.size();
  if (count > 1) {
    heading->addWidget(link_button("Remove from the project", [this, dataset] {
      Q_EMIT studio_.about_to_save();
      studio_.document.edit("removing a dataset", [&](Settings& settings) {
        settings.datasets.erase(settings.datasets.begin() + static_cast<std::ptrdiff_t>(dataset));
      });
    }));
  }
  if (dataset + 1 == count) {
    QPushButton* add = link_button(medium_ == Medium::text ? "Add more text…" : "Add a folder…", {});
    connect(add, &QPushButton::clicked, this, [this, add] { add_dataset(add); });
    heading->addWidget(add);
  }
}

void SettingsForm::name_datasets() {
  const std::vector<DatasetSettings>& datasets = studio_.document.settings().datasets;
  for (std::size_t dataset = 0; dataset < datasets.size(); ++dataset) {
    const QString name = datasets.size() == 1 ? "Dataset" : QString("Dataset %1").arg(dataset + 1);
    const bool prior = datasets[dataset].prior;
    dataset_sections_.at(dataset).of_regularization_images =
        dataset_options_.at(dataset).of_regularization_images = prior;
    dataset_sections_[dataset].title->setText(name + (prior ? ": regularization images" : ""));
    dataset_options_[dataset].title->setText(name + " options");
  }
}

void SettingsForm::add_dataset(QWidget* button) {
  const PathChosen add = [this](const fs::path& path) {
    studio_.document.edit("adding a dataset",
                          [&](Settings& settings) { settings.datasets.push_back({.path = path}); });
  };
  medium_ == Medium::text ? choose_file_or_folder(button, "Add more text", text_filter, add)
                          : choose_folder(this, "Add a folder of images", add);
}

void SettingsForm::follow_document() {
  const bool other_medium = std::exchange(medium_, studio_.document.medium()) != studio_.document.medium();
  if (other_medium) make_fixed_sections();
  if (other_medium || studio_.document.settings().datasets.size() != dataset_sections_.size()) {
    make_dataset_sections();
    chain_focus();
  }
  name_datasets();
  for (const Section* section : all_sections())
    std::ranges::for_each(section->rows, &SettingRow::follow_document);
  show_matching();
}

void SettingsForm::make_fixed_sections() {
  sections_.clear();
  for (QBoxLayout* group : {basic_sections_, advanced_sections_}) {
    const bool advanced = group == advanced_sections_;
    clear_layout(group);
    for (const SectionPlan& plan : advanced ? advanced_sections() : basic_sections()) {
      sections_.push_back(make_section(plan.title, plan.keys, advanced));
      group->addWidget(sections_.back().card);
    }
  }
}

void SettingsForm::make_dataset_sections() {
  const std::size_t count = studio_.document.settings().datasets.size();
  for (QBoxLayout* group : {datasets_, advanced_datasets_}) clear_layout(group);
  dataset_sections_.clear();
  dataset_options_.clear();
  for (std::size_t dataset = 0; dataset < count; ++dataset) {
    dataset_sections_.push_back(make_section({}, dataset_keys(false), false, dataset));
    datasets_->addWidget(dataset_sections_.back().card);
    dataset_options_.push_back(make_section({}, dataset_keys(true), true, dataset));
    advanced_datasets_->addWidget(dataset_options_.back().card);
  }
}

// New widgets join the end of the Tab order, so all are lined up again around Advanced, which stays.
void SettingsForm::chain_focus() {
  QWidget* previous = advanced_;
  do {
    previous = previous->previousInFocusChain();
  } while (!takes_tab(previous) || (previous != advanced_ && isAncestorOf(previous)));
  for (bool past_advanced = false; const Section* section : all_sections()) {
    if (section->advanced && !std::exchange(past_advanced, true))
      setTabOrder(std::exchange(previous, advanced_), advanced_);
    for (QWidget* part : section->card->findChildren<QWidget*>()) {
      // The list of a combo box is a window of its own.
      if (takes_tab(part) && part->window() == window()) setTabOrder(std::exchange(previous, part), part);
    }
  }
}

void SettingsForm::search(const QString& words) {
  words_ = words.split(' ', Qt::SkipEmptyParts);
  show_matching();
}

void SettingsForm::show_matching() {
  bool any = false;
  for (const Section* section : all_sections()) {
    bool has_rows = false;
    for (SettingRow* one : section->rows) {
      const bool shown =
          section->offers(*one) &&
          (words_.isEmpty() ? advanced_->isChecked() || !section->advanced : one->matches(words_));
      one->setVisible(shown);
      has_rows = has_rows || shown;
    }
    section->card->setVisible(has_rows);
    any = any || has_rows;
  }
  advanced_->setVisible(words_.isEmpty());
  advanced_->setIcon(themed_icon(advanced_->isChecked() ? "chevron-down" : "chevron-right"));
  nothing_->setVisible(!any);
}

std::vector<SettingRow*> SettingsForm::rows_of(const QStringList& keys) const {
  std::vector<SettingRow*> rows;
  for (const Section* section : all_sections()) {
    for (SettingRow* one : section->rows) {
      if (section->offers(*one) &&
          (keys.contains(one->objectName()) || keys.contains(to_qt(one->setting().key))))
        rows.push_back(one);
    }
  }
  return rows;
}

void SettingsForm::bring_into_view(SettingRow* row) {
  if (row->isHidden()) advanced_->setChecked(true);
  // Once the layout has grown.
  QTimer::singleShot(50, row, [this, row] { area_->ensureWidgetVisible(row, 0, 120); });
}

void SettingsForm::reveal(const QString& key) {
  const std::vector<SettingRow*> rows = rows_of({key});
  if (rows.empty()) return;
  bring_into_view(rows.front());
  rows.front()->setFocus(Qt::TabFocusReason);
}

bool SettingsForm::shows_all_of(const QStringList& keys) const {
  return std::ranges::none_of(rows_of(keys), &QWidget::isHidden);
}

void SettingsForm::mark(const QStringList& keys) {
  const std::vector<SettingRow*> rows = rows_of(keys);
  if (rows.empty()) return;
  if (!shows_all_of(keys)) advanced_->setChecked(true);
  std::ranges::for_each(rows, &SettingRow::mark);
  bring_into_view(rows.front());
}

}  // namespace halftune
