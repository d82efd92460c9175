#include "ui/inspector/panels.h"

#include <QRectF>
#include <QRgb>
#include <algorithm>
#include <cmath>

#include "ui/common/text.h"

namespace halftune {
namespace {

// The room above one line of captions.
QRectF take_plot_area() {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  ImVec2 room = ImGui::GetContentRegionAvail();
  room.y = std::max(room.y - ImGui::GetTextLineHeightWithSpacing(), 20.0F);
  ImGui::Dummy(room);
  return {corner.x, corner.y, room.x, room.y};
}

ImVec2 imgui_point(const QPointF& point) {
  return {static_cast<float>(point.x()), static_cast<float>(point.y())};
}

void fill_box(const QRectF& box, const QColor& colour) {
  ImGui::GetWindowDrawList()->AddRectFilled(imgui_point(box.topLeft()), imgui_point(box.bottomRight()),
                                            imgui_colour(colour), 2);
}

// From 0 to below 1 along each side of the area that was taken last.
std::optional<QPointF> hovered_share(const QRectF& area) {
  if (!ImGui::IsItemHovered()) return std::nullopt;
  const ImVec2 mouse = ImGui::GetMousePos();
  return QPointF(std::clamp((mouse.x - area.left()) / area.width(), 0.0, 0.9999),
                 std::clamp((mouse.y - area.top()) / area.height(), 0.0, 0.9999));
}

void text_at_ends(const QString& left, const QString& right) {
  const float end = ImGui::GetCursorPosX() + ImGui::GetContentRegionAvail().x;
  ImGui::TextDisabled("%s", qUtf8Printable(left));
  ImGui::SameLine();
  ImGui::SetCursorPosX(end - ImGui::CalcTextSize(qUtf8Printable(right)).x);
  ImGui::TextDisabled("%s", qUtf8Printable(right));
}

void swatch(const QColor& colour, const QString& text) {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  fill_box({corner.x, corner.y + 3, 9, 9}, colour);
  ImGui::Dummy({5, 9});
  ImGui::SameLine();
  ImGui::TextDisabled("%s", qUtf8Printable(text));
}

// Brightness rises steadily, so it reads without colour vision too.
QRgb heat_colour(double share) {
  if (std::isnan(share)) return colours().hover.rgb();
  static const std::array<QColor, 4> stops{0x1b1f4a, 0x3559a8, 0x35b09a, 0xf6e36b};
  const double place = std::min(share, 0.9999) * (stops.size() - 1);
  const QColor& from = stops.at(static_cast<std::size_t>(place));
  const QColor& to = stops.at(static_cast<std::size_t>(place) + 1);
  const auto mix = [&](int one, int other) { return qRound(std::lerp(one, other, std::fmod(place, 1.0))); };
  return qRgb(mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue()));
}

QImage heat_image(const HeatMap& map) {
  QImage image(static_cast<int>(map.columns.size()), static_cast<int>(map.columns[0].size()),
               QImage::Format_RGB32);
  for (int x = 0; x < image.width(); ++x) {
    for (int y = 0; y < image.height(); ++y) image.setPixel(x, y, heat_colour(map.columns[x][y]));
  }
  return image;
}

// Among hundreds of layers, a place in the map otherwise says little.
void name_groups(const std::vector<std::string>& layers, const QRectF& area) {
  const double pitch = area.height() / static_cast<double>(layers.size());
  for (const LayerGroup& group : layer_groups(layers)) {
    const ImVec2 size = ImGui::CalcTextSize(group.name.c_str());
    if (static_cast<double>(group.count) * pitch < size.y) continue;
    const QPointF corner(area.left(), std::round(area.top() + static_cast<double>(group.first) * pitch));
    ImGui::GetWindowDrawList()->AddRectFilled(
        imgui_point(corner), imgui_point(corner + QPointF(size.x + 8, size.y)), IM_COL32(0, 0, 0, 140));
    ImGui::GetWindowDrawList()->AddText(imgui_point(corner + QPointF(4, 0)), IM_COL32_WHITE,
                                        group.name.c_str());
  }
}

void explain_cell(const RunLog& log, LayerNorms norms, QPointF share, std::size_t rows) {
  const InspectionEvent& inspection =
      log.inspections[static_cast<std::size_t>(share.x() * static_cast<double>(log.inspections.size()))];
  const std::vector<double>& values = inspection.*norms;
  if (values.size() != log.started->layers.size()) return;
  const auto row = static_cast<std::size_t>(share.y() * static_cast<double>(rows));
  const auto [first, end] = layers_of_row(row, rows, values.size());
  const auto layers = std::span(values).subspan(first, end - first);
  const std::size_t largest = first + (std::ranges::max_element(layers) - layers.begin());
  const QString value = std::isfinite(values[largest]) ? readable_number(values[largest]) : "overflow";
  ImGui::SetTooltip("%s\nStep %s: %s", log.started->layers[largest].c_str(),
                    qUtf8Printable(readable_count(inspection.step)), qUtf8Printable(value));
}

}  // namespace

void draw_heat_map(const RunLog& log, LayerNorms norms, const MakeTexture& texture_of) {
  const std::size_t layers = log.started->layers.size();
  const double room = ImGui::GetContentRegionAvail().y - 2 * ImGui::GetTextLineHeightWithSpacing();
  const std::size_t rows = std::min(layers, static_cast<std::size_t>(std::max(room, 20.0)));
  const HeatMap map = heat_map(log.inspections, norms, rows);
  ImGui::Text("%s, %s from top to bottom",
              norms == &InspectionEvent::gradient ? "Gradient size" : "Update size",
              qUtf8Printable(counted(static_cast<std::int64_t>(layers), "layer")));
  ImGui::SameLine(0, 16);
  swatch(heat_colour(0), readable_number(map.low));
  ImGui::SameLine();
  swatch(heat_colour(1), readable_number(map.high));
  const QRectF area = take_plot_area();
  ImGui::GetWindowDrawList()->AddImage(texture_of(heat_image(map)), imgui_point(area.topLeft()),
                                       imgui_point(area.bottomRight()));
  name_groups(log.started->layers, area);
  if (const auto share = hovered_share(area)) explain_cell(log, norms, *share, rows);
  text_at_ends("step " + readable_count(log.inspections.front().step),
               "step " + readable_count(log.inspections.back().step));
}

void draw_loss_by_timestep(const RunLog& log) {
  const auto [first_examples, last_examples] = first_and_last_examples(log);
  const auto early = mean_loss_by_timestep(first_examples);
  const auto late = mean_loss_by_timestep(last_examples);
  ImGui::TextUnformatted("Loss by timestep");
  ImGui::SameLine(0, 16);
  swatch(colours().disabled, "at first");
  ImGui::SameLine();
  swatch(colours().accent, "lately");
  const QRectF area = take_plot_area();
  double highest = 1e-12;
  for (std::size_t bin = 0; bin < timestep_bins; ++bin)
    highest = std::fmax(highest, std::fmax(early[bin], late[bin]));
  const double pitch = area.width() / timestep_bins;
  const auto bar = [&](double place, double loss, const QColor& colour) {
    const double height = std::isnan(loss) ? 0 : loss / highest * area.height();
    fill_box({area.left() + place * pitch, area.bottom() - height, pitch * 0.38, height}, colour);
  };
  for (std::size_t bin = 0; bin < timestep_bins; ++bin) {
    bar(static_cast<double>(bin), early[bin], colours().disabled);
    bar(static_cast<double>(bin) + 0.42, late[bin], colours().accent);
  }
  if (const auto share = hovered_share(area)) {
    const auto bin = static_cast<std::size_t>(share->x() * timestep_bins);
    const double first = static_cast<double>(bin) * timesteps_per_bin;
    const auto shown = [](double loss) { return std::isnan(loss) ? "no example" : readable_number(loss); };
    ImGui::SetTooltip("Timesteps %.0f to %.0f\nAt first: %s\nLately: %s", first,
                      first + timesteps_per_bin - 1, qUtf8Printable(shown(early[bin])),
                      qUtf8Printable(shown(late[bin])));
  }
  text_at_ends("0: fine detail", "999: composition");
}

void draw_step_time(const RunLog& log) {
  const StepSeconds mean = mean_step_seconds(log.inspections);
  const double total = std::max(mean.inputs + mean.forward + mean.backward + mean.update, 1e-12);
  ImGui::TextUnformatted("Where a step's time goes");
  for (std::size_t colour = 0; const auto& [name, seconds] : {std::pair{"Inputs", mean.inputs},
                                                              {"Forward", mean.forward},
                                                              {"Backward", mean.backward},
                                                              {"Update", mean.update}}) {
    text_at_ends(
        name, QString("%1 ms, %2%").arg(readable_number(seconds * 1000)).arg(qRound(seconds / total * 100)));
    const ImVec2 corner = ImGui::GetCursorScreenPos();
    const double width = ImGui::GetContentRegionAvail().x;
    fill_box({corner.x, corner.y - 3, width, 5}, colours().hover);
    fill_box({corner.x, corner.y - 3, width * seconds / total, 5}, colours().curves.at(colour++));
    ImGui::Dummy({1, 2});
  }
}

}  // namespace halftune
