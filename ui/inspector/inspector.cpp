#include <imgui.h>

#include "ui/common/layout.h"
#include "ui/common/widgets.h"
#include "ui/inspector/advice.h"
#include "ui/inspector/imgui_canvas.h"
#include "ui/inspector/panels.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

class Inspector final : public QDockWidget {
 public:
  explicit Inspector(const RunSession& run) : QDockWidget("Inspector"), run_(run) {
    setObjectName("inspector");
    setAllowedAreas(Qt::BottomDockWidgetArea | Qt::TopDockWidgetArea);
    measure_->addItems({"Gradient size", "Update size"});
    set_look(measure_, "dense");
    QWidget* title = holder(row({label("Inspector", "strong"), measure_, free_space,
                                 icon_button("Close the inspector", "x-lg", [this] { close(); })},
                                large_gap));
    title->layout()->setContentsMargins(page_margin, 2, gap, 0);
    set_look(title, "dock");
    setTitleBarWidget(title);
    for (QLabel* words : {on_layers_, on_timesteps_, on_time_}) {
      words->setAlignment(Qt::AlignTop);
      words->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
      // A dock does not grow for text that wraps.
      words->setFixedHeight(3 * words->fontMetrics().height());
    }
    advice_->setContentsMargins(page_margin, 0, page_margin, 0);
    QWidget* body = holder(column({{placeholder_, 1}, advice_}, 0));
    set_look(body, "dock");
    setWidget(body);
    canvas_->setAccessibleName("Inspector's panels");
    canvas_->setMinimumHeight(150);

    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(&run, &RunSession::log_changed, refresher, &WhenVisible::request);
    connect(measure_, &QComboBox::currentIndexChanged, refresher, &WhenVisible::request);
  }

 private:
  bool has_measurements() const { return run_.log().started && !run_.log().inspections.empty(); }

  void advise() {
    const RunLog& log = run_.log();
    const auto show_advice = [&](QLabel* words, bool applies, Advice (*advice_on)(const RunLog&)) {
      const Advice advice = applies && has_measurements() ? advice_on(log) : Advice();
      show_unless_empty(words, advice.text);
      set_look(words, advice.is_warning ? "warning" : "small");
    };
    show_advice(on_layers_, true, advice_on_layers);
    show_advice(on_timesteps_, log.medium == Medium::images, advice_on_timesteps);
    show_advice(on_time_, true, advice_on_time);
    advice_->setStretchFactor(on_layers_, log.medium == Medium::images ? 45 : 75);
  }

  void refresh() {
    advise();
    if (!has_measurements()) {
      return placeholder_->show_message("Nothing to inspect yet",
                                        "Start a run, or open one from the history.");
    }
    if (!std::exchange(started_, true)) {
      canvas_->start([this](bool works) {
        has_opengl_ = works;
        refresh();
      });
    }
    if (!has_opengl_) return placeholder_->show_message("Starting the inspector…", {});
    if (!*has_opengl_) {
      return placeholder_->show_message("The inspector needs OpenGL 3",
                                        "Training and every page work without it. To use the inspector, "
                                        "install your graphics driver or Mesa "
                                        "(libgl1-mesa-dri), and open Halftune again.");
    }
    placeholder_->show_content();
    canvas_->update();
  }

  void draw() {
    if (!has_measurements()) return;
    const float width = ImGui::GetContentRegionAvail().x - 2 * 24;
    const bool has_timesteps = run_.log().medium == Medium::images;
    ImGui::BeginChild("layers", {width * (has_timesteps ? 0.45F : 0.75F), 0}, false,
                      ImGuiWindowFlags_NoScrollbar);
    draw_heat_map(run_.log(),
                  measure_->currentIndex() == 0 ? &InspectionEvent::gradient : &InspectionEvent::update,
                  [this](const QImage& image) { return canvas_->texture_of(image); });
    ImGui::EndChild();
    if (has_timesteps) {
      ImGui::SameLine(0, 24);
      ImGui::BeginChild("timesteps", {width * 0.3F, 0}, false, ImGuiWindowFlags_NoScrollbar);
      draw_loss_by_timestep(run_.log());
      ImGui::EndChild();
    }
    ImGui::SameLine(0, 24);
    ImGui::BeginChild("time", {0, 0}, false, ImGuiWindowFlags_NoScrollbar);
    draw_step_time(run_.log());
    ImGui::EndChild();
  }

  const RunSession& run_;
  QComboBox* measure_ = choice_field("What the heat map shows");
  ImGuiCanvas* canvas_ = new ImGuiCanvas([this] { draw(); });
  Placeholder* placeholder_ = new Placeholder(canvas_, "activity");
  QLabel* on_layers_ = paragraph({}, "small");
  QLabel* on_timesteps_ = paragraph({}, "small");
  QLabel* on_time_ = paragraph({}, "small");
  QBoxLayout* advice_ = row({on_layers_, {on_timesteps_, 30}, {on_time_, 25}}, 24);
  bool started_ = false;
  std::optional<bool> has_opengl_;
};

}  // namespace

QDockWidget* make_inspector(const RunSession& run) { return new Inspector(run); }

}  // namespace halftune
