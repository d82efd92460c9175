#pragma once

#include <QEvent>
#include <QImage>
#include <QOffscreenSurface>
#include <QOpenGLContext>
#include <QOpenGLFramebufferObject>
#include <QPaintEvent>
#include <QWidget>
#include <functional>
#include <memory>
#include <optional>

#include "ui/common/background.h"

struct ImGuiContext;

namespace halftune {

// Draws Dear ImGui off screen and shows the result as an image. A QOpenGLWidget would put the whole window
// on OpenGL, and lose it where there is none.
class ImGuiCanvas final : public QWidget {
 public:
  explicit ImGuiCanvas(std::function<void()> contents);
  ~ImGuiCanvas() override;

  // Loads the driver in the background, and says whether there is OpenGL 3. Call it once.
  void start(const std::function<void(bool works)>& done);

  // For the contents to show in this frame.
  void* texture_of(const QImage& image);

 private:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void load_font(double pixel_ratio);
  bool set_up(double pixel_ratio);
  QImage render(QSize size, double ratio, std::optional<QPointF> pointer,
                const std::function<void()>& contents);

  std::function<void()> contents_;
  QOffscreenSurface surface_;
  std::unique_ptr<QOpenGLContext> gl_;
  std::unique_ptr<QOpenGLFramebufferObject> target_;
  ImGuiContext* imgui_ = nullptr;
  unsigned texture_ = 0;
  double font_ratio_ = 0;
  std::optional<QPointF> pointer_;
  bool ready_ = false;  // until then, all of the above is the starter's
  std::unique_ptr<Background> starter_ = std::make_unique<Background>();
};

}  // namespace halftune
