#include <QGridLayout>
#include <ranges>

#include "project/project.h"
#include "run/check_totals.h"
#include "ui/common/layout.h"
#include "ui/common/model_text.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/settings/page_parts.h"

namespace halftune {
namespace {

constexpr std::size_t most_check_warnings = 20;

using ReportFacts = std::vector<std::pair<QString, QString>>;

QString held_out_text(std::int64_t count) {
  return count > 0 ? "; " + readable_count(count) + " for validation" : "";
}

ReportFacts image_data_facts(const CheckReport& report, const Settings& settings) {
  const ImageTotals totals = image_totals(report, settings);
  std::set<Size> buckets;
  for (const CheckedImage& image : report.images) {
    if (!image.prior) buckets.insert({image.bucket_width, image.bucket_height});
  }
  ReportFacts facts{
      {"Images", readable_count(totals.own) + ", in " + counted(std::ssize(buckets), "bucket") +
                     held_out_text(std::ranges::count(report.images, true, &CheckedImage::held_out))}};
  if (settings.task == TaskKind::controlnet)
    facts.emplace_back("Controls", to_qt(controls_text(totals, settings.controlnet)));
  if (const std::string text = references_text(totals); !text.empty())
    facts.emplace_back("References", to_qt(text));
  if (const std::string text = regularization_images_text(totals); !text.empty())
    facts.emplace_back("Reg images", to_qt(text));
  return facts;
}

ReportFacts::value_type trained_fact(const CheckReport& report, const Settings& settings) {
  const QString layers = counted(report.adapter_modules, "layer");
  // A whole model's export holds more than what trains.
  if (settings.task == TaskKind::full)
    return {"Trains", layers + ", " + parameters_text(report.adapter_parameters)};
  if (settings.task == TaskKind::embedding)
    return {"Embedding",
            "“" + to_qt(embedding_token(settings)) + "”, " + parameters_text(report.adapter_parameters)};
  const std::int64_t bytes = report.adapter_parameters * (settings.output.dtype == Precision::fp32 ? 4 : 2);
  return {to_qt(result_title(settings)), layers + ", about " + to_qt(readable_bytes(bytes))};
}

ReportFacts text_data_facts(const CheckReport& report, const Settings& settings) {
  const TextTotals totals = text_totals(report);
  const auto chat = settings.model.chat_template ? settings.model.chat_template : report.model.chat_template;
  return {{"Template", chat                             ? to_qt(name_of(*chat))
                       : report.model.has_chat_template ? "the model's own"
                                                        : "none that is known"},
          {settings.task == TaskKind::dpo ? "Pairs" : "Examples",
           readable_count(std::ssize(report.texts)) + held_out_text(totals.held_out)},
          {"Tokens",
           readable_count(totals.tokens) + "; " + readable_count(totals.trained_tokens) + " trained on"},
          {"Sequence",
           "up to " + counted(report.sequence_length, "token") + (settings.train.pack ? ", packed" : "")}};
}

// Why the Training page will give another figure.
QString forecast_remark(const CheckReport& report) {
  return report.device.starts_with("cpu")
             ? "That forecasts the run's peak. Training shows each step's use, with this window's own."
             : "That forecasts the peak of the tensors. Training shows what is reserved at each step.";
}

QLayout* report_facts(const CheckReport& report, const Settings& settings) {
  const bool text = report.model.medium == Medium::text;
  QStringList precisions;
  for (const PlannedPrecision& rule : report.precision)
    precisions << to_qt(rule.module + ' ' + rule.storage_name());
  const double epochs = static_cast<double>(report.steps) / static_cast<double>(report.steps_per_epoch);
  // The other tasks train a module of the plan.
  if (trains_adapter(settings.task) || settings.task == TaskKind::embedding)
    precisions << to_qt(result_title(settings)) + " fp32";
  const std::string cache = text ? "" : ", and " + readable_bytes(report.disk.cache) + " of cache";

  const MemoryReport& memory = report.memory;
  ReportFacts all = text ? text_data_facts(report, settings) : image_data_facts(report, settings);
  for (const auto& [name, title] : {std::pair{"vae", "VAE"}, {"text_encoder", "Text encoder"}}) {
    const auto part = std::ranges::find(report.model.parts, name, &ModelPart::name);
    if (part != report.model.parts.end() && part->path.has_extension())
      all.insert(all.begin(), {title, to_qt(part->path.stem())});
  }
  all.insert(all.begin(), {"Model", model_text(report.model)});
  all.insert(all.end(),
             {{"Length", counted(report.steps, "step") + ", " + readable_number(epochs) +
                             (epochs == 1 ? " epoch" : " epochs")},
              trained_fact(report, settings),
              {"Device", to_qt(concat(report.device, ", ", readable_bytes(report.device_bytes)))},
              {"Memory", to_qt(memory.problem.empty() ? memory.plan : readable_bytes(memory.peak))},
              {"", forecast_remark(report)},
              {"Disk", to_qt("up to " + readable_bytes(report.disk.output) + cache)},
              {"Precision", precisions.join('\n')}});
  auto* facts = new QGridLayout;
  facts->setColumnStretch(1, 1);
  facts->setHorizontalSpacing(large_gap);
  for (const auto& [name, value] : all) {
    const int line = facts->rowCount();
    facts->addWidget(label(name, "muted"), line, 0, Qt::AlignTop);
    facts->addWidget(paragraph(value, name.isEmpty() ? "small" : ""), line, 1);
  }
  return facts;
}

class CheckPanel final : public QFrame {
 public:
  CheckPanel(Studio& studio, const RunControls& controls) : studio_(studio) {
    set_look(this, "card");
    heading_->setAccessibleName("Check");
    setLayout(padded(column({row({sign_, {heading_, 1}}),
                             {scrolling(column({details_, free_space}, 0)), 1},
                             busy_,
                             primary_action_button(controls.start, "play-fill"),
                             enqueue_}),
                     page_margin));
    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(&studio.check, &ProjectCheck::changed, refresher, &WhenVisible::request);
    connect(&studio.library, &ImageLibrary::relisted, refresher, &WhenVisible::request);
    connect(&studio.run, &RunSession::state_changed, this, &CheckPanel::show_run_state);
    show_run_state();
  }

 private:
  void add_to_queue() {
    studio_.when_ready([this] {
      studio_.queue.change([file = studio_.document.project().file](Queue& queue) { queue.add(file); },
                           [this] { Q_EMIT studio_.page_wanted(Page::queue); });
    });
  }

  void show_verdict(const QString& text, const QString& icon, ColourRole role) {
    heading_->setText(text);
    sign_->set_icon(icon, role);
  }

  // Paths inside the project are long, and say nothing new.
  QString shortened(const QString& message) const {
    return QString(message).remove(to_qt(studio_.document.project().file.parent_path()) + '/');
  }

  void show_problem(const QString& problem) {
    show_verdict("Not ready", "x-circle-fill", &Colours::error);
    const Choice way = studio_.way_to_settings(problem);
    details_->addWidget(paragraph(shortened(problem)));
    details_->addWidget(button(way.text, {}, way.act));
    chain_focus();
  }

  // New buttons would come last in the window's Tab order.
  void chain_focus() {
    QWidget* previous = enqueue_;
    for (QPushButton* link : details_->parentWidget()->findChildren<QPushButton*>())
      setTabOrder(std::exchange(previous, link), link);
  }

  void show_run_state() { busy_->setVisible(studio_.run.shown_state() != RunState::idle); }

  void refresh() {
    const ProjectCheck& check = studio_.check;

    if (check.under_way()) return show_verdict("Checking…", "hourglass-split", &Colours::muted);
    clear_layout(details_);
    if (!check.report()) return show_problem(check.problem());
    const std::vector<std::string>& warnings = check.report()->warnings;
    if (const std::string& problem = check.report()->memory.problem; !problem.empty()) {
      show_problem(to_qt(problem));
    } else if (warnings.empty()) {
      show_verdict("Ready to train", "check-circle-fill", &Colours::good);
    } else {
      show_verdict("Ready, with " + counted(std::ssize(warnings), "warning"), "exclamation-triangle-fill",
                   &Colours::warning);
    }
    for (const std::string& warning : warnings | std::views::take(most_check_warnings))
      details_->addWidget(make_warning(studio_, warning));
    if (warnings.size() > most_check_warnings) {
      details_->addWidget(paragraph(studio_.document.medium() == Medium::text
                                        ? "halftune check lists the rest."
                                        : "The Dataset page marks each image that has a warning.",
                                    "muted"));
    }
    // A model that is yet to be downloaded leaves only the warning that says so.
    if (!check.report()->awaits_download())
      details_->addLayout(report_facts(*check.report(), studio_.document.settings()));
    chain_focus();
  }

  Studio& studio_;
  IconLabel* sign_ = new IconLabel("hourglass-split", &Colours::muted, 18);
  QLabel* heading_ = label({}, "heading");
  QBoxLayout* details_ = column({}, large_gap);
  QPushButton* enqueue_ = button("Add to the queue", "list-task", [this] { add_to_queue(); });
  QLabel* busy_ = paragraph("A run is under way. It keeps the settings with which it started.", "muted");
};

}  // namespace

QWidget* make_check_panel(Studio& studio, const RunControls& controls) {
  return new CheckPanel(studio, controls);
}

}  // namespace halftune
