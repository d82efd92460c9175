#include "ui/previews/model_exporter.h"

#include <QClipboard>
#include <QDir>
#include <QGuiApplication>
#include <QTemporaryDir>

#include "run/ollama_command.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* model_export_topic = "model export";

// Its result is the Modelfile.
FinishedEvent merge_step(const Engine& engine, Project project, std::int64_t step, const fs::path& out,
                         Channel& channel) {
  yield_to_the_window();
  Settings& settings = project.settings;
  // Among the run's own exports, since the merge looks beside an adapter for its system message.
  const QTemporaryDir scratch(to_qt(settings.output.dir / ".halftune-XXXXXX"));
  if (!scratch.isValid())
    throw RunError(settings.output.dir.string(),
                   ": cannot be written to: ", scratch.errorString().toStdString());
  settings.output.format = ExportFormat::peft;
  // The file dialog has asked about replacing a file.
  MergeRequest request{.model = settings.model, .out = out, .replaces = fs::exists(out)};
  request.adapters.push_back({engine.export_adapter({project, step, to_path(scratch.path())})});
  return {.step = step, .exported = engine.merge(request, channel)};
}

}  // namespace

ModelExporter::ModelExporter(Studio& studio) : studio_(studio) {
  copy_ = icon_button("Copy the command", "clipboard",
                      [this] { QGuiApplication::clipboard()->setText(command_->text()); });
  export_ = primary_button({}, "box-arrow-up", [this] {
    worker_ ? worker_->channel().send(Command::stop) : choose_file(studio_.run.log().project, step_);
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

void ModelExporter::choose_file(const Project& project, std::int64_t step) {
  const fs::path suggestion =
      first_free_path(to_path(QDir::homePath()) / project.settings.output.name, ".gguf");
  choose_new_file(this, "Export the model with step " + readable_count(step), suggestion, ".gguf",
                  [this, project, step](const fs::path& out) { start(project, step, out); });
}

void ModelExporter::start(const Project& project, std::int64_t step, const fs::path& out) {
  if (worker_) return;
  studio_.notices.withdraw(model_export_topic);
  out_ = out;
  warnings_.clear();
  try_again_ = [this, project, step] { choose_file(project, step); };
  command_->clear();
  progress_->reset();
  worker_ = std::make_unique<Worker>([&engine = studio_.engine, project, step, out](Channel& channel) {
    return merge_step(engine, project, step, out, channel);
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
    command_->setText(to_qt(ollama_command(out_, finished.exported)));
    command_->setCursorPosition(0);
    const QString text =
        "Exported to " + readable_path(out_) + ". Run the command below to add it to Ollama.";
    studio_.notices.post({model_export_topic,
                          warnings_.isEmpty() ? Mood::good : Mood::warning,
                          (QStringList(text) + warnings_).join(' '),
                          {{"Open the folder", [out = out_] { open_outside(out.parent_path()); }}}});
  }
  refresh();
}

}  // namespace halftune
