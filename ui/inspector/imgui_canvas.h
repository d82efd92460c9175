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

struct ImGuiContext;

namespace halftune {

// Draws Dear ImGui off screen and shows the result as a picture. A QOpenGLWidget would put the whole window
// on OpenGL, and lose it where there is none.
class ImGuiCanvas final : public QWidget {
 public:
  explicit ImGuiCanvas(std::function<void()> contents);
  ~ImGuiCanvas() override;

  // False if there is no OpenGL 3.
  bool start();

  // For the contents to show in this frame.
  void* texture_of(const QImage& picture);

 private:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void load_font(double pixel_ratio);
  QImage render();

  std::function<void()> contents_;
  QOffscreenSurface surface_;
  QOpenGLContext gl_;
  std::unique_ptr<QOpenGLFramebufferObject> target_;
  ImGuiContext* imgui_ = nullptr;
  unsigned texture_ = 0;
  double font_ratio_ = 0;
  std::optional<QPointF> pointer_;
};

}  // namespace halftune
