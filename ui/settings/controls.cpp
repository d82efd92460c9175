#include "ui/settings/controls.h"

#include <QCheckBox>

#include "project/paths.h"
#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

// Lists and tables have an entry on each line, or else between commas.
QString plain_text(const SettingValue& value, const char* separator = "\n") {
  if (std::holds_alternative<Unset>(value)) return {};
  if (const auto* text = std::get_if<std::string>(&value)) return to_qt(*text);
  if (const auto* list = std::get_if<TextList>(&value)) {
    QStringList entries;
    for (const std::string& entry : *list) entries << on_one_line(to_qt(entry));
    return entries.join(separator);
  }
  const auto* table = std::get_if<TextTable>(&value);
  if (table == nullptr) return to_qt(value_text(value));
  TextList entries;
  for (const auto& [name, entry] : *table) entries.push_back(concat(name, " = ", entry));
  return to_qt(join(entries, separator));
}

TextList entries_in(const QString& text, char separator) {
  TextList entries;
  for (const QString& entry : text.split(separator)) {
    if (!entry.trimmed().isEmpty()) entries.push_back(with_line_breaks(entry.trimmed()).toStdString());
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
  QLineEdit* line = text_field(to_qt(setting.label), when_unset_for(setting, events.kind()));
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

void choose_path_of(const Setting& setting, ProjectKind kind, QWidget* button, const PathChosen& take) {
  const QString title = button->accessibleName();
  const bool text = kind.medium == Medium::text;
  if (text && setting.key == "dataset.path") {
    choose_file_or_folder(button, title, text_filter, take);
  } else if (setting.key == "adapter.init_from" && (text || kind.task == TaskKind::controlnet)) {
    choose_file_or_folder(button, title, model_filter, take);
  } else if (setting.key == "preview.controls" || setting.key == "preview.references") {
    choose_file_or_folder(button, title, image_filter, take);
  } else if (setting.key == "dataset.edits") {
    choose_file(button, title, "Crops and masks (*.json)", take);
  } else if (text || setting.per_dataset() || setting.key == "output.dir") {
    choose_folder(button, title, take);
  } else {
    choose_file(button, title, model_filter, take);
  }
}

Control path_control(const Setting& setting, const ControlEvents& events) {
  auto* line = static_cast<QLineEdit*>(line_control(setting, events).input);
  const PathChosen take = [line, events, &setting](const fs::path& path) {
    line->setText(to_qt(setting.per_dataset() ? path : model_path(path)));
    at_once(events)();
  };
  QPushButton* browse = icon_button("Choose: " + to_qt(setting.label), "folder2-open", {});
  QObject::connect(browse, &QPushButton::clicked, browse,
                   [=, &setting] { choose_path_of(setting, events.kind(), browse, take); });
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

// The export formats change with the task.
void offer_choices(QComboBox* box, const Setting& setting, ProjectKind kind) {
  box->clear();
  if (setting.optional()) box->addItem(when_unset_for(setting, kind), "");
  for (const std::string& choice : choices_for(setting, kind))
    box->addItem(choice_title(setting, choice), to_qt(choice));
}

QComboBox* choices_of(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choice_field(to_qt(setting.label));
  offer_choices(box, setting, events.kind());
  QObject::connect(box, &QComboBox::activated, box, at_once(events));
  return box;
}

Control choice_control(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choices_of(setting, events);
  return {box, box, [box] { return box->currentData().toString().toStdString(); },
          [box, &setting, events,
           offered = choices_for(setting, events.kind())](const SettingValue& value) mutable {
            const TextList wanted = choices_for(setting, events.kind());
            if (std::exchange(offered, wanted) != wanted) offer_choices(box, setting, events.kind());
            const QString name = plain_text(value);
            // The file may hold a choice that is for another kind of model or task.
            if (!name.isEmpty() && box->findData(name) < 0) box->addItem(name, name);
            box->setCurrentIndex(std::max(0, box->findData(name)));
          }};
}

// One of the presets, or patterns between commas.
Control targets_control(const Setting& setting, const ControlEvents& events) {
  QComboBox* box = choices_of(setting, events);
  box->setEditable(true);
  box->setInsertPolicy(QComboBox::NoInsert);
  box->setCompleter(nullptr);
  QObject::connect(box->lineEdit(), &QLineEdit::textEdited, box, events.typed);
  return {box, box,
          [box]() -> SettingValue {
            const QString text = box->currentText().trimmed();
            if (box->findText(text) >= 0) return text.toStdString();
            return entries_in(text, ',');
          },
          [box, events](const SettingValue& value) {
            const FamilySpec* family = events.kind().family;
            box->setToolTip("Choose a set, or type patterns between commas" +
                            (family != nullptr ? ", such as " + to_qt(family->targets.examples) : ""));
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
  const QString example = events.kind().medium == Medium::text ? "lm_head = fp32" : "vae = fp32";
  lines->setPlaceholderText(is_table
                                ? "One on each line: " + example
                                : "One on each line. If empty: " + when_unset_for(setting, events.kind()));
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

// For a text in which spaces and line breaks count.
Control exact_text_control(const Setting& setting, const ControlEvents& events) {
  QPlainTextEdit* lines = lines_field(to_qt(setting.label));
  lines->setFixedHeight(60);
  QObject::connect(lines, &QPlainTextEdit::textChanged, lines, events.typed);
  return {lines, lines, [lines] { return lines->toPlainText().toStdString(); },
          [lines](const SettingValue& value) {
            const QSignalBlocker not_typing(lines);
            if (lines->toPlainText() != plain_text(value)) lines->setPlainText(plain_text(value));
          }};
}

}  // namespace

Control make_control(const Setting& setting, const ControlEvents& events) {
  if (setting.key == "dataset.prefix" || setting.key == "dataset.system")
    return exact_text_control(setting, events);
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
