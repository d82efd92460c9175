#include "ui/settings/controls.h"

#include <QCheckBox>

#include "project/paths.h"
#include "ui/common/dialogs.h"
#include "ui/common/drops.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

// Lists and tables have an entry on each line, or else between commas.
QString plain_text(const SettingValue& value, const char* separator = "\n") {
  if (std::holds_alternative<Unset>(value)) return {};
  if (const auto* text = std::get_if<std::string>(&value)) return to_qt(*text);
  if (const auto* list = std::get_if<TextList>(&value)) return to_qt(join(*list, separator));
  const auto* table = std::get_if<TextTable>(&value);
  if (table == nullptr) return to_qt(value_text(value));
  TextList entries;
  for (const auto& [name, entry] : *table) entries.push_back(concat(name, " = ", entry));
  return to_qt(join(entries, separator));
}

TextList entries_in(const QString& text, char separator) {
  TextList entries;
  for (const QString& entry : text.split(separator)) {
    if (!entry.trimmed().isEmpty()) entries.push_back(entry.trimmed().toStdString());
  }
  return entries;
}

SettingValue number_in(const QString& text) {
  if (text.isEmpty()) return Unset();
  bool read = false;
  if (const std::int64_t whole = text.toLongLong(&read); read) return whole;
  if (const double real = text.toDouble(&read); read) return real;
  return text.toStdString();
}

std::function<void()> at_once(const ControlEvents& events) {
  return [events] {
    events.typed();
    events.finished();
  };
}

Control switch_control(const Setting& setting, const ControlEvents& events) {
  auto* box = new QCheckBox;
  box->setAccessibleName(to_qt(setting.label));
  QObject::connect(box, &QCheckBox::clicked, box, at_once(events));
  return {box, box, [box] { return box->isChecked(); },
          [box](const SettingValue& value) { box->setChecked(std::get<bool>(value)); }};
}

Control line_control(const Setting& setting, const ControlEvents& events) {
  QLineEdit* line = text_field(to_qt(setting.label), to_qt(setting.when_unset));
  QObject::connect(line, &QLineEdit::textEdited, line, events.typed);
  QObject::connect(line, &QLineEdit::editingFinished, line, events.finished);
  const bool numeric = setting.field.kind == SettingKind::integer || setting.field.kind == SettingKind::real;
  return {line, line,
          [line, numeric] {
            const QString text = line->text().trimmed();
            return numeric ? number_in(text) : SettingValue(text.toStdString());
          },
          [line](const SettingValue& value) {
            if (line->text() != plain_text(value)) line->setText(plain_text(value));
          }};
}

Control path_control(const Setting& setting, const ControlEvents& events) {
  auto* line = static_cast<QLineEdit*>(line_control(setting, events).input);
  const PathChosen take = [line, events](const fs::path& path) {
    line->setText(to_qt(model_path(path)));
    at_once(events)();
  };
  const QString title = "Choose: " + to_qt(setting.label);
  const bool is_folder = setting.per_dataset() || setting.key == "output.dir";
  QPushButton* browse = icon_button(title, "folder2-open", [=] {
    is_folder ? choose_folder(line, title, take) : choose_file(line, title, model_filter, take);
  });
  accept_drops(line, take);
  return {
      holder(row({{line, 1}, browse}, small_gap)), line,
      [line, events, key = setting.key]() -> SettingValue {
        const std::string text = line->text().trimmed().toStdString();
        if (text.empty()) return Unset();
        return resolve_setting_path(key, text, events.project_folder(), Backslashes::may_separate).string();
      },
      [line, events, key = setting.key](const SettingValue& value) {
        const auto* path = std::get_if<std::string>(&value);
        line->setText(path == nullptr ? "" : to_qt(setting_path_text(key, *path, events.project_folder())));
        line->setToolTip(plain_tooltip(plain_text(value)));
      }};
}

QComboBox* choices_of(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choice_field(to_qt(setting.label));
  if (setting.optional()) box->addItem(to_qt(setting.when_unset), "");
  for (const std::string& choice : setting.field.choices) box->addItem(to_qt(choice), to_qt(choice));
  QObject::connect(box, &QComboBox::activated, box, at_once(events));
  return box;
}

Control choice_control(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choices_of(setting, events);
  return {box, box, [box] { return box->currentData().toString().toStdString(); },
          [box](const SettingValue& value) {
            box->setCurrentIndex(std::max(0, box->findData(plain_text(value))));
          }};
}

// One of the presets, or patterns between commas.
Control targets_control(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choices_of(setting, events);
  box->setEditable(true);
  box->setInsertPolicy(QComboBox::NoInsert);
  box->setCompleter(nullptr);
  box->setToolTip("Choose a set, or type patterns between commas, such as to_q, unet.*.attn2.*");
  QObject::connect(box->lineEdit(), &QLineEdit::textEdited, box, events.typed);
  return {box, box,
          [box]() -> SettingValue {
            const QString text = box->currentText().trimmed();
            if (box->findText(text) >= 0) return text.toStdString();
            return entries_in(text, ',');
          },
          [box](const SettingValue& value) {
            box->setCurrentIndex(box->findText(plain_text(value)));
            box->setEditText(plain_text(value, ", "));
          }};
}

TextTable table_in(const QString& text) {
  TextTable table;
  for (const std::string& entry : entries_in(text, '\n')) {
    const QString line = to_qt(entry).remove('"');
    table[line.section('=', 0, 0).trimmed().toStdString()] = line.section('=', 1).trimmed().toStdString();
  }
  return table;
}

Control lines_control(const Setting& setting, const ControlEvents& events) {
  const bool is_table = setting.field.kind == SettingKind::overrides;
  QPlainTextEdit* lines = lines_field(to_qt(setting.label));
  lines->setPlaceholderText(is_table ? "One on each line: vae = fp32"
                                     : "One on each line. If empty: " + to_qt(setting.when_unset));
  lines->setFixedHeight(setting.basic && !is_table ? 92 : 60);
  QObject::connect(lines, &QPlainTextEdit::textChanged, lines, events.typed);
  const auto read = [lines, is_table]() -> SettingValue {
    if (is_table) return table_in(lines->toPlainText());
    return entries_in(lines->toPlainText(), '\n');
  };
  return {lines, lines, read, [lines, read](const SettingValue& value) {
            const QSignalBlocker not_typing(lines);
            if (read() != value) lines->setPlainText(plain_text(value));
          }};
}

}  // namespace

Control make_control(const Setting& setting, const ControlEvents& events) {
  switch (setting.field.kind) {
    case SettingKind::boolean:
      return switch_control(setting, events);
    case SettingKind::path:
      return path_control(setting, events);
    case SettingKind::choice:
      return choice_control(setting, events);
    case SettingKind::targets:
      return targets_control(setting, events);
    case SettingKind::text_list:
    case SettingKind::overrides:
      return lines_control(setting, events);
    case SettingKind::integer:
    case SettingKind::real:
    case SettingKind::text:
      break;
  }
  return line_control(setting, events);
}

}  // namespace halftune
