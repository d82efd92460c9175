#include "ui/settings/setting_row.h"

#include <QKeyEvent>
#include <QRegularExpression>
#include <algorithm>

#include "base/error.h"
#include "project/other_names.h"
#include "project/validation.h"
#include "text/unicode.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/settings/controls.h"

namespace halftune {
namespace {

// The schema speaks to someone who is writing a file.
QString for_a_form(const std::string& message, const Setting& setting) {
  const QString text = to_qt(message).remove(" in quotes");
  if (setting.required && text.contains("cannot be empty")) return to_qt(setting.label) + " cannot be empty.";
  return text.contains(" cannot be ") ? to_qt(setting.label) + text.mid(text.indexOf(" cannot be ")) : text;
}

// So that "4-bit" finds "4_bit", and "lr" does not find "already".
QString searchable(const QString& text) {
  static const QRegularExpression breaks(R"([^\p{L}\p{N}+]+)");
  return ' ' + text.toLower().replace(breaks, " ").trimmed();
}

QString default_in_words(const Setting& setting, ProjectKind kind) {
  const SettingValue value = setting.default_value();
  if (const auto* on = std::get_if<bool>(&value)) return *on ? "on" : "off";
  const QString text =
      setting.optional() ? when_unset_for(setting, kind) : to_qt(value_text(value)).remove('"');
  return text.isEmpty() ? "empty" : text;
}

// Empty unless no preview would call up what the run learns.
std::string trigger_missing_from_prompts(const Settings& settings) {
  std::string missing;
  for (const DatasetSettings& dataset : settings.datasets) {
    if (dataset.prior || trim(dataset.trigger).empty()) continue;
    for (const std::string& prompt : settings.preview.prompts) {
      if (contains_words(prompt, dataset.trigger)) return {};
      if (missing.empty()) missing = dataset.trigger;
    }
  }
  return missing;
}

}  // namespace

SettingRow::SettingRow(Studio& studio, const Setting& setting, std::size_t dataset)
    : studio_(studio),
      setting_(setting),
      dataset_(dataset),
      kind_(studio.document.kind()),
      control_(make_control(
          setting, {.typed = [this] { typed_ = true; },
                    .finished = [this] { commit(); },
                    .project_folder = [&studio] { return studio.document.project().file.parent_path(); },
                    .kind = [this] { return kind_; }})),
      name_(label(to_qt(setting.label))),
      help_(paragraph({}, "small")),
      refusal_(paragraph({}, "error")),
      reset_(icon_button("Reset: " + to_qt(setting.label), "arrow-counterclockwise", [this] { reset(); })) {
  setObjectName(to_qt(setting.numbered_key(dataset)));
  pass_focus(this, control_.input);

  name_->setToolTip(plain_tooltip(
      to_qt(concat("In the project file: ", setting.key, "\nIt takes ", accepted_values(setting), "."))));
  if (!setting.details.empty()) help_->setToolTip(plain_tooltip(to_qt(setting.details)));
  show_help();
  control_.input->installEventFilter(this);
  control_.widget->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  help_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  reset_->setIcon(themed_icon("arrow-counterclockwise", &Colours::accent));
  QSizePolicy keeps_its_place = reset_->sizePolicy();
  keeps_its_place.setRetainSizeWhenHidden(true);
  reset_->setSizePolicy(keeps_its_place);
  setLayout(
      column({row({{column({name_, help_, free_space}, 0), 3}, {control_.widget, 2}, reset_}), refusal_},
             small_gap));
  add_context_menu(this, [this](QMenu& menu) { fill_menu(menu); });
  help_->setContextMenuPolicy(Qt::NoContextMenu);
  refusal_->hide();

  connect(&studio, &Studio::about_to_save, this, &SettingRow::commit);
  connect(&studio.document, &ProjectDocument::opened, this, &SettingRow::revert);
  revert();
}

SettingRow::~SettingRow() {
  // Losing the focus must not reach a row that is half gone.
  control_.input->removeEventFilter(this);
  control_.input->blockSignals(true);
  studio_.refused_keys.erase(objectName());
}

bool SettingRow::matters() const {
  return is_offered(setting_, kind_) || (exists() && setting_.is_set(studio_.document.settings(), dataset_));
}

bool SettingRow::waits() const { return !need_.isEmpty() && refusal_->isHidden() && !is_changed(); }

bool SettingRow::is_changed() const {
  if (!exists() || setting_.required || setting_.key == "output.name") return false;
  const Project& project = studio_.document.project();
  if (setting_.key == "output.dir")
    return project.settings.output.dir != project.file.parent_path() / OutputSettings().dir;
  return setting_.read(project.settings, dataset_) != setting_.default_value();
}

bool SettingRow::matches(const QStringList& words, bool with_help) const {
  if (words.isEmpty()) return true;
  const QString text =
      searchable(to_qt(concat(setting_.key, ' ', setting_.label, ' ', join(other_names(setting_), " "), ' ',
                              join(choices_for(setting_, kind_), " "), ' ')) +
                 (with_help ? help_for(setting_, kind_) : ""));
  return std::ranges::all_of(words, [&](const QString& word) { return text.contains(searchable(word)); });
}

void SettingRow::reset() {
  // The button is about to go.
  if (reset_->hasFocus()) setFocus(Qt::OtherFocusReason);
  typed_ = false;
  const fs::path output = studio_.document.project().file.parent_path() / OutputSettings().dir;
  try {
    studio_.document.set(setting_, setting_.key == "output.dir" ? output.string() : setting_.default_value(),
                         dataset_);
    revert();
  } catch (const InputError& error) {
    show_refusal(for_a_form(error.what(), setting_));
  }
}

void SettingRow::fill_menu(QMenu& menu) {
  menu.addAction("Reset to the default", this, &SettingRow::reset)->setEnabled(is_changed());
  menu.addAction("Copy the key", this,
                 [this] { copy_to_clipboard(dataset_ == 0 ? to_qt(setting_.key) : objectName()); });
}

// The row of a removed dataset, or of another medium, lives until the next turn of the event loop.
bool SettingRow::exists() const {
  return kind_.medium == studio_.document.medium() && dataset_ < studio_.document.settings().datasets.size();
}

void SettingRow::commit() {
  if (!exists() || !std::exchange(typed_, false)) return;
  try {
    studio_.document.set(setting_, control_.read(), dataset_);
    revert();
  } catch (const InputError& error) {
    show_refusal(for_a_form(error.what(), setting_) + " Esc puts the last value back.");
  }
}

void SettingRow::mark() { set_look(name_, "restored"); }

void SettingRow::follow_document(const std::vector<IdleKey>& idle) {
  if (!exists()) return;
  const auto own = std::ranges::find_if(
      idle, [&](const IdleKey& one) { return one.key == setting_.key && one.dataset == dataset_; });
  need_ = own == idle.end() ? "" : own->need;
  const bool changed = is_changed();
  set_look(name_, changed ? "strong" : "");
  reset_->setVisible(changed);
  const ProjectKind before = std::exchange(kind_, studio_.document.kind());
  // The family arrives a moment after the project, and must not take away what is being typed.
  const bool other_kind = before.task != kind_.task || (before != kind_ && !typed_ && refusal_->isHidden());
  if (changed)
    reset_->setToolTip(
        plain_tooltip("Changed. Reset it to the default: " + default_in_words(setting_, kind_)));
  show_help();
  if (other_kind || setting_.read(studio_.document.settings(), dataset_) != shown_) revert();
}

void SettingRow::show_help() {
  const bool names_class = setting_.key == "dataset.trigger" && kind_.medium == Medium::images && exists() &&
                           studio_.document.settings().datasets[dataset_].prior;
  QString text =
      names_class
          ? "These words, such as a dog, say what kind of thing the subject is. Each caption gets them."
          : help_for(setting_, kind_);
  const bool shows_subject = setting_.key == "preview.prompts" && kind_.medium == Medium::images &&
                             kind_.task != TaskKind::embedding;
  const std::string missing = shows_subject ? trigger_missing_from_prompts(studio_.document.settings()) : "";
  if (!missing.empty())
    text = "None has the trigger, “" + to_qt(missing) + "”, so the previews may show nothing new.";
  if (!need_.isEmpty()) text += " It has no effect without " + need_ + '.';
  help_->setText(text);
  set_look(help_, missing.empty() && need_.isEmpty() ? "small" : "warning");
  control_.input->setAccessibleDescription(help_->text());
}

void SettingRow::revert() {
  typed_ = false;
  show_refusal({});
  if (!exists()) return;
  shown_ = setting_.read(studio_.document.settings(), dataset_);
  control_.show(shown_);
}

void SettingRow::show_refusal(const QString& reason) {
  show_unless_empty(refusal_, reason);
  set_look(control_.input, reason.isEmpty() ? "" : "refused");
  reason.isEmpty() ? void(studio_.refused_keys.erase(objectName()))
                   : void(studio_.refused_keys.insert(objectName()));
}

bool SettingRow::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() == QEvent::FocusOut) commit();
  if (event->type() == QEvent::KeyPress && static_cast<QKeyEvent*>(event)->key() == Qt::Key_Escape) revert();
  return false;
}

}  // namespace halftune
