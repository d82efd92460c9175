#include "ui/previews/model_exporter.h"

#include <QClipboard>
#include <QDir>
#include <QGuiApplication>

#include "results/temporary_folder.h"
#include "run/ollama_command.h"
#include "ui/common/text.h"
#include "ui/previews/merge_dialog.h"

namespace halftune {
namespace {

constexpr const char* model_export_topic = "model export";

}  // namespace

// Its result is the Modelfile, if there is one.
FinishedEvent ModelExporter::merge(const Engine& engine, Wanted wanted, const fs::path& out,
                                   Channel& channel) {
  yield_to_the_window();
  Settings& settings = wanted.project.settings;
  // Among the run's own exports, since the merge looks beside an adapter for its system message.
  const TemporaryFolder scratch(settings.output.dir);
  const bool writes = wanted.medium == Medium::text;
  const bool is_adapter = trains_adapter(settings.task);
  settings.output.format = export_formats(wanted.medium, settings.task).front();
  const fs::path exported = engine.export_adapter(
      {wanted.project, wanted.step,
       writes ? scratch.path() : scratch.path() / concat(settings.output.name, ".safetensors")});
  // The file dialog has asked about replacing a file.
  MergeRequest request{.model = settings.model, .out = out, .replaces = fs::exists(out)};
  if (is_adapter) {
    request.adapters.push_back({exported, wanted.strength});
  } else {
    request.model.path = exported;
  }
  return {.step = wanted.step, .exported = engine.merge(request, channel)};
}

ModelExporter::ModelExporter(Studio& studio) : studio_(studio) {
  copy_ = icon_button("Copy the command", "clipboard",
                      [this] { QGuiApplication::clipboard()->setText(command_->text()); });
  export_ = primary_button({}, "box-arrow-up", [this] {
    worker_ ? worker_->channel().send(Command::stop) : choose_file(step_in_view(1, ".gguf"));
  });
  export_->setToolTip(
      "The whole model with this step merged in, as one Q4_K_M GGUF file. LM Studio and llama.cpp read it "
      "too.");
  command_->setReadOnly(true);
  progress_->setAccessibleName("Export progress");
  progress_->setTextVisible(false);
  setLayout(row({{progress_, 1}, {command_, 1}, copy_, export_}));
  poll_.setInterval(100);
  connect(&poll_, &QTimer::timeout, this, &ModelExporter::take_events);
  connect(&studio.run, &RunSession::replaced, command_, &QLineEdit::clear);
}

void ModelExporter::show_step(std::int64_t step) {
  step_ = step;
  refresh();
}

void ModelExporter::refresh() {
  const RunLog& log = studio_.run.log();
  const bool busy = worker_ != nullptr;
  setVisible(busy || log.medium == Medium::text);
  progress_->setVisible(busy);
  command_->setVisible(!command_->text().isEmpty());
  copy_->setVisible(!command_->text().isEmpty());
  export_->setText(busy ? "Cancel the export" : "Export for Ollama…");
  export_->setEnabled(busy || log.checkpoints.contains(step_));
}

ModelExporter::Wanted ModelExporter::step_in_view(double strength, const std::string& extension) const {
  return {studio_.run.log().project, studio_.run.log().medium, step_, strength, extension};
}

void ModelExporter::offer_merge(double strength) {
  if (worker_) {
    return studio_.notices.post(
        {model_export_topic, Mood::warning, "Another model is being written. Wait for it, or cancel it."});
  }
  const Wanted wanted =
      step_in_view(strength, studio_.run.log().medium == Medium::text ? "" : ".safetensors");
  choose_merge_strength(this, wanted.project.settings, step_, strength, [this, wanted](double chosen) {
    Wanted exact = wanted;
    exact.strength = chosen;
    choose_file(exact);
  });
}

void ModelExporter::choose_file(const Wanted& wanted) {
  const std::string name =
      wanted.project.settings.output.name + (wanted.extension == ".gguf" ? "" : "-merged");
  choose_new_file(this, "Export the model with step " + readable_count(wanted.step),
                  first_free_path(to_path(QDir::homePath()) / name, wanted.extension), wanted.extension,
                  [this, wanted](const fs::path& out) { start(wanted, out); });
}

void ModelExporter::start(const Wanted& wanted, const fs::path& out) {
  if (worker_) return;
  studio_.notices.withdraw(model_export_topic);
  out_ = out;
  warnings_.clear();
  try_again_ = [this, wanted] { choose_file(wanted); };
  command_->clear();
  progress_->reset();
  worker_ = std::make_unique<Worker>([&engine = studio_.engine, wanted, out](Channel& channel) {
    return merge(engine, wanted, out, channel);
  });
  poll_.start();
  refresh();
}

void ModelExporter::take_events() {
  for (const Event& event : worker_->channel().take_events()) {
    if (const auto* progress = std::get_if<ProgressEvent>(&event)) {
      progress_->setValue(
          static_cast<int>(100 * progress->done / std::max<std::int64_t>(progress->total, 1)));
    }
    if (const auto* warning = std::get_if<WarningEvent>(&event)) warnings_ << to_qt(warning->message);
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) return conclude(*finished);
  }
}

void ModelExporter::conclude(const FinishedEvent& finished) {
  poll_.stop();
  worker_.reset();
  if (finished.status == Outcome::failed) {
    studio_.notices.post({.topic = model_export_topic,
                          .text = to_qt(finished.error),
                          .ways_forward = {{"Try again", try_again_}}});
  } else if (finished.status == Outcome::completed) {
    const bool is_for_ollama = !finished.exported.empty();
    if (is_for_ollama) command_->setText(to_qt(ollama_command(out_, finished.exported)));
    command_->setCursorPosition(0);
    const QString text = "Exported to " + readable_path(out_) +
                         (is_for_ollama ? ". Run the command below to add it to Ollama." : ".");
    studio_.notices.post({model_export_topic,
                          warnings_.isEmpty() ? Mood::good : Mood::warning,
                          (QStringList(text) + warnings_).join(' '),
                          {{"Open the folder", [out = out_] { open_outside(out.parent_path()); }}}});
  }
  refresh();
}

}  // namespace halftune
