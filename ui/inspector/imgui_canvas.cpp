#include "ui/inspector/imgui_canvas.h"

#include <backends/imgui_impl_opengl3.h>
#include <imgui.h>

#include <QMouseEvent>
#include <QOpenGLFunctions>
#include <QPainter>
#include <QStyle>
#include <utility>

#include "base/files.h"
#include "ui/common/layout.h"
#include "ui/inspector/imgui_colour.h"

namespace halftune {
namespace {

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
  if (imgui_ == nullptr) return;
  gl_.makeCurrent(&surface_);
  ImGui::SetCurrentContext(imgui_);
  target_.reset();
  ImGui_ImplOpenGL3_Shutdown();
  ImGui::DestroyContext(imgui_);
  gl_.doneCurrent();
}

bool ImGuiCanvas::start() {
  if (imgui_ != nullptr) return true;
  if (!gl_.create() || gl_.isOpenGLES() || gl_.format().majorVersion() < 3) return false;
  surface_.setFormat(gl_.format());
  surface_.create();
  if (!gl_.makeCurrent(&surface_)) return false;
  imgui_ = ImGui::CreateContext();
  ImGui::SetCurrentContext(imgui_);
  ImGui::GetIO().IniFilename = nullptr;
  if (!ImGui_ImplOpenGL3_Init("#version 130")) {
    ImGui::DestroyContext(std::exchange(imgui_, nullptr));
    return false;
  }
  gl_.functions()->glGenTextures(1, &texture_);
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

void* ImGuiCanvas::texture_of(const QImage& picture) {
  const QImage pixels = picture.convertToFormat(QImage::Format_RGBA8888);
  QOpenGLFunctions* gl = gl_.functions();
  gl->glBindTexture(GL_TEXTURE_2D, texture_);
  gl->glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
  gl->glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
  gl->glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, pixels.width(), pixels.height(), 0, GL_RGBA, GL_UNSIGNED_BYTE,
                   pixels.constBits());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): ImGui's name for a texture.
  return reinterpret_cast<void*>(std::uintptr_t{texture_});
}

QImage ImGuiCanvas::render() {
  ImGui::SetCurrentContext(imgui_);
  const double ratio = devicePixelRatio();
  if (ratio != font_ratio_) load_font(ratio);
  if (!target_ || target_->size() != size() * ratio)
    target_ = std::make_unique<QOpenGLFramebufferObject>(size() * ratio);
  apply_imgui_style();
  ImGuiIO& io = ImGui::GetIO();
  io.DisplaySize = ImVec2(static_cast<float>(width()), static_cast<float>(height()));
  io.DisplayFramebufferScale = ImVec2(static_cast<float>(ratio), static_cast<float>(ratio));
  const QPointF pointer = pointer_.value_or(QPointF(-FLT_MAX, -FLT_MAX));
  io.MousePos = ImVec2(static_cast<float>(pointer.x()), static_cast<float>(pointer.y()));
  // ImGui sizes a tooltip from the frame before.
  for (int frame = 0; frame < (pointer_ ? 2 : 1); ++frame) {
    ImGui_ImplOpenGL3_NewFrame();
    ImGui::NewFrame();
    ImGui::SetNextWindowPos({0, 0});
    ImGui::SetNextWindowSize(io.DisplaySize);
    ImGui::Begin("canvas", nullptr, ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove);
    contents_();
    ImGui::End();
    ImGui::Render();
  }
  target_->bind();
  ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
  return target_->toImage().convertToFormat(QImage::Format_RGB32);
}

void ImGuiCanvas::paintEvent(QPaintEvent* /*event*/) {
  const QImage picture = imgui_ != nullptr && gl_.makeCurrent(&surface_) ? render() : QImage();
  QPainter painter(this);
  picture.isNull() ? painter.fillRect(rect(), colours().card) : painter.drawImage(rect(), picture);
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
