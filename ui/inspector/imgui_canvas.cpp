#include "ui/inspector/imgui_canvas.h"

#include <backends/imgui_impl_opengl3.h>
#include <imgui.h>

#include <QMouseEvent>
#include <QOpenGLFunctions>
#include <QPainter>
#include <QStyle>
#include <QSurfaceFormat>
#include <utility>

#include "base/files.h"
#include "ui/common/layout.h"
#include "ui/inspector/panels.h"

namespace halftune {
namespace {

std::optional<QSurfaceFormat> usable_format() {
  QOpenGLContext trial;
  if (!trial.create() || trial.isOpenGLES() || trial.format().majorVersion() < 3) return std::nullopt;
  return trial.format();
}

void apply_imgui_style() {
  ImGuiStyle& style = ImGui::GetStyle();
  style.WindowPadding = {page_margin, gap};
  style.ItemSpacing = {gap, 6};
  style.WindowBorderSize = 0;
  style.PopupRounding = 6;
  for (const auto& [role, colour] : {std::pair{ImGuiCol_WindowBg, colours().card},
                                     {ImGuiCol_PopupBg, colours().window},
                                     {ImGuiCol_Border, colours().border},
                                     {ImGuiCol_Text, colours().text},
                                     {ImGuiCol_TextDisabled, colours().muted}}) {
    style.Colors[role] = imgui_colour(colour);
  }
}

}  // namespace

ImGuiCanvas::ImGuiCanvas(std::function<void()> contents) : contents_(std::move(contents)) {
  setMouseTracking(true);
  setAttribute(Qt::WA_OpaquePaintEvent);
}

ImGuiCanvas::~ImGuiCanvas() {
  starter_.reset();
  if (imgui_ == nullptr) return;
  gl_->makeCurrent(&surface_);
  ImGui::SetCurrentContext(imgui_);
  target_.reset();
  ImGui_ImplOpenGL3_Shutdown();
  ImGui::DestroyContext(imgui_);
  gl_->doneCurrent();
}

// The surface must be made on the window's thread, between the two slow parts.
void ImGuiCanvas::start(const std::function<void(bool)>& done) {
  starter_->append(usable_format, [this, done](const std::optional<QSurfaceFormat>& format) {
    if (!format) return done(false);
    surface_.setFormat(*format);
    surface_.create();
    starter_->append([this, ratio = devicePixelRatio()] { return set_up(ratio); },
                     [this, done](bool works) { done(ready_ = works); });
  });
}

bool ImGuiCanvas::set_up(double pixel_ratio) {
  auto context = std::make_unique<QOpenGLContext>();
  if (!context->create() || !context->makeCurrent(&surface_)) return false;
  imgui_ = ImGui::CreateContext();
  ImGui::SetCurrentContext(imgui_);
  ImGui::GetIO().IniFilename = nullptr;
  if (!ImGui_ImplOpenGL3_Init("#version 130")) {
    ImGui::DestroyContext(std::exchange(imgui_, nullptr));
    return false;
  }
  gl_ = std::move(context);
  gl_->functions()->glGenTextures(1, &texture_);
  // A driver compiles its shaders when they first draw.
  render({200, 100}, pixel_ratio, std::nullopt, [this] {
    QImage sample(3, 3, QImage::Format_RGB32);
    sample.fill(Qt::gray);
    ImGui::TextUnformatted("Text");
    ImGui::Image(texture_of(sample), {40, 40});
  });
  gl_->doneCurrent();
  gl_->moveToThread(thread());
  return true;
}

void ImGuiCanvas::load_font(double pixel_ratio) {
  ImGuiIO& io = ImGui::GetIO();
  io.Fonts->Clear();
  ImFontConfig font;
  font.SizePixels = static_cast<float>(15 * pixel_ratio);
  const fs::path file = resource_path("Inter-Regular.otf");
  fs::exists(file) ? io.Fonts->AddFontFromFileTTF(file.c_str(), font.SizePixels, &font)
                   : io.Fonts->AddFontDefault(&font);
  io.FontGlobalScale = static_cast<float>(1 / pixel_ratio);
  if (std::exchange(font_ratio_, pixel_ratio) != 0) ImGui_ImplOpenGL3_DestroyDeviceObjects();
}

void* ImGuiCanvas::texture_of(const QImage& image) {
  const QImage pixels = image.convertToFormat(QImage::Format_RGBA8888);
  QOpenGLFunctions* gl = gl_->functions();
  gl->glBindTexture(GL_TEXTURE_2D, texture_);
  gl->glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
  gl->glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
  gl->glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, pixels.width(), pixels.height(), 0, GL_RGBA, GL_UNSIGNED_BYTE,
                   pixels.constBits());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ImGui's name for a texture.
  return reinterpret_cast<void*>(std::uintptr_t{texture_});
}

QImage ImGuiCanvas::render(QSize size, double ratio, std::optional<QPointF> pointer,
                           const std::function<void()>& contents) {
  ImGui::SetCurrentContext(imgui_);
  if (ratio != font_ratio_) load_font(ratio);
  if (!target_ || target_->size() != size * ratio) {
    target_ = std::make_unique<QOpenGLFramebufferObject>(size * ratio);
  }
  ImGuiIO& io = ImGui::GetIO();
  io.DisplaySize = ImVec2(static_cast<float>(size.width()), static_cast<float>(size.height()));
  io.DisplayFramebufferScale = ImVec2(static_cast<float>(ratio), static_cast<float>(ratio));
  const QPointF place = pointer.value_or(QPointF(-FLT_MAX, -FLT_MAX));
  io.MousePos = ImVec2(static_cast<float>(place.x()), static_cast<float>(place.y()));
  // ImGui sizes a tooltip from the frame before.
  for (int frame = 0; frame < (pointer ? 2 : 1); ++frame) {
    ImGui_ImplOpenGL3_NewFrame();
    ImGui::NewFrame();
    ImGui::SetNextWindowPos({0, 0});
    ImGui::SetNextWindowSize(io.DisplaySize);
    ImGui::Begin("canvas", nullptr, ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove);
    contents();
    ImGui::End();
    ImGui::Render();
  }
  target_->bind();
  ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
  return target_->toImage().convertToFormat(QImage::Format_RGB32);
}

void ImGuiCanvas::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (!ready_ || !gl_->makeCurrent(&surface_)) return painter.fillRect(rect(), colours().card);
  ImGui::SetCurrentContext(imgui_);
  apply_imgui_style();
  painter.drawImage(rect(), render(size(), devicePixelRatio(), pointer_, contents_));
}

bool ImGuiCanvas::event(QEvent* event) {
  if (event->type() == QEvent::MouseMove || event->type() == QEvent::Leave) {
    pointer_.reset();
    if (event->type() == QEvent::MouseMove) pointer_ = static_cast<QMouseEvent*>(event)->position();
    update();
  }
  return QWidget::event(event);
}

}  // namespace halftune
