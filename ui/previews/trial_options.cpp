#include "ui/previews/trial_options.h"

#include <algorithm>

#include "base/error.h"
#include "project/validation.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::array trial_keys = {
    "preview.negative_prompt", "preview.guidance",    "preview.steps", "preview.sampler",    "preview.width",
    "preview.height",          "preview.temperature", "preview.top_p", "preview.max_tokens", "preview.chat"};

QString option_text(const QWidget* editor) {
  const auto* choices = qobject_cast<const QComboBox*>(editor);
  return (choices != nullptr ? choices->currentText() : editor->property("text").toString()).trimmed();
}

void show_option(QWidget* editor, const SettingValue& value) {
  const auto* words = std::get_if<std::string>(&value);
  const bool is_choice = editor->inherits("QComboBox");
  const QString text = !std::holds_alternative<Unset>(value)
                           ? to_qt(words != nullptr ? *words : value_text(value))
                       : is_choice ? "auto"
                                   : "";
  editor->setProperty(is_choice ? "currentText" : "text", on_one_line(text));
}

SettingValue option_value(const Setting& setting, const QString& text) {
  if (setting.field.kind != SettingKind::integer && setting.field.kind != SettingKind::real)
    return with_line_breaks(text).toStdString();
  if (text.isEmpty() && setting.optional()) return Unset();
  bool is_number = false;
  const double number = text.toDouble(&is_number);
  return is_number ? SettingValue(number) : SettingValue(text.toStdString());
}

}  // namespace

QWidget* titled_field(const QString& title, QWidget* editor, int width) {
  QLabel* name = label(title, "small");
  editor->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  editor->setMinimumWidth(width);
  QWidget* field = holder(column({name, editor}, 2));
  field->setSizePolicy(QSizePolicy::Maximum, QSizePolicy::Fixed);
  return field;
}

TrialOptions::TrialOptions(QObject* parent, const std::function<void()>& submit, QWidget* seed,
                           QWidget* system)
    : QObject(parent), seed_(seed), system_(system) {
  for (const char* key : trial_keys) {
    const Setting& setting = *find_setting(key);
    const QString title = to_qt(setting.label);
    const bool is_text = setting.field.kind == SettingKind::text;
    const bool is_choice = setting.field.kind == SettingKind::choice;
    QWidget* editor = nullptr;
    if (is_choice) {
      QComboBox* choices = choice_field(title);
      if (setting.optional()) choices->addItem("auto");
      for (const std::string& choice : setting.field.choices) choices->addItem(to_qt(choice));
      connect(choices, &QComboBox::activated, this, &TrialOptions::disable_idle_ones);
      editor = choices;
    } else {
      QLineEdit* line = text_field(title, is_text                   ? title
                                          : setting.follows_model() ? "auto"
                                          : setting.optional()      ? "as trained"
                                                                    : "");
      connect(line, &QLineEdit::returnPressed, this, submit);
      connect(line, &QLineEdit::textChanged, this, &TrialOptions::disable_idle_ones);
      editor = line;
    }
    editor->setToolTip(plain_tooltip(to_qt(setting.help)));
    const int width = is_choice                                        ? editor->sizeHint().width()
                      : setting.optional() && !setting.follows_model() ? 84
                                                                       : 64;
    options_.push_back({&setting, editor, is_text ? editor : titled_field(title, editor, width)});
  }
}

std::vector<QWidget*> TrialOptions::fields() const {
  std::vector<QWidget*> all;
  for (const Option& option : options_) {
    if (option.field != option.editor) all.push_back(option.field);
  }
  return all;
}

void TrialOptions::follow(const Settings& settings, ProjectKind kind) {
  kind_ = kind;
  for (Option& option : options_) {
    option.field->setVisible(kind.heeds(*option.setting));
    const SettingValue value = option.setting->read(settings);
    if (std::exchange(option.followed, value) != value) show_option(option.editor, value);
  }
  disable_idle_ones();
}

void TrialOptions::start_over() {
  for (Option& option : options_) option.followed.reset();
}

void TrialOptions::adopt(const PreviewSettings& preview) {
  const Settings settings{.preview = preview};
  for (const Option& option : options_) show_option(option.editor, option.setting->read(settings));
  disable_idle_ones();
}

// No editor takes a value that could change nothing.
void TrialOptions::disable_idle_ones() const {
  const auto editor = [this](std::string_view key) {
    return std::ranges::find(options_, find_setting(key), &Option::setting)->editor;
  };
  editor("preview.negative_prompt")->setEnabled(option_text(editor("preview.guidance")).toDouble() != 1);
  const bool by_chance = option_text(editor("preview.temperature")).toDouble() > 0;
  editor("preview.top_p")->setEnabled(by_chance);
  seed_->setEnabled(by_chance || kind_.medium == Medium::images);
  system_->setEnabled(option_text(editor("preview.chat")) != to_qt(name_of(Switch::off)));
}

PreviewSettings TrialOptions::read(Settings settings) const {
  for (const Option& option : options_) {
    const Setting& setting = *option.setting;
    if (!kind_.heeds(setting) || !option.editor->isEnabled()) continue;
    try {
      assign(settings, setting, option_value(setting, option_text(option.editor)));
    } catch (const InputError&) {
      option.editor->setFocus();
      throw InputError(setting.label, " takes ", accepted_values(setting), ".");
    }
  }
  return settings.preview;
}

}  // namespace halftune
