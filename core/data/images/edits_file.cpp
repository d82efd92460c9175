#include "data/images/edits_file.h"

#include <algorithm>
#include <array>

#include "base/bounded_json.h"
#include "base/strings.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

constexpr std::array<std::string_view, 3> action_names = {"train", "ignore", "invert"};
// A brush may leave its image, and no product of two of these overflows.
constexpr std::int64_t farthest_pixel = most_image_pixels;

void require_keys_among(const nlohmann::json& object, std::string_view keys) {
  if (!object.is_object())
    throw InputError("it is not an object with the keys ", replace_all(std::string(keys), " ", ", "));
  for (const auto& entry : object.items()) {
    if (!is_one_of(entry.key(), keys)) throw InputError("\"", entry.key(), "\" is not a key of it");
  }
}

std::int64_t pixels_in(const nlohmann::json& value, const char* key) {
  if (!value.is_number_integer() || std::abs(value.get<double>()) > farthest_pixel)
    throw InputError("\"", key, "\" takes whole numbers");
  return value.get<std::int64_t>();
}

// Of `count` numbers, or with 0 of any even count.
std::vector<std::int64_t> numbers_under(const nlohmann::json& object, const char* key, std::size_t count) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array() ||
      (count > 0 ? list->size() != count : list->size() % 2 != 0))
    throw InputError("\"", key, "\" takes a list of ", count > 0 ? concat(count) : "pairs of", " numbers");
  std::vector<std::int64_t> numbers;
  for (const nlohmann::json& value : *list) numbers.push_back(pixels_in(value, key));
  return numbers;
}

MaskStroke stroke_from(const nlohmann::json& object) {
  require_keys_among(object, "action radius points");
  const nlohmann::json name = object.value("action", nlohmann::json());
  const auto* action = std::ranges::find(action_names, name.is_string() ? name.get<std::string>() : "");
  if (action == action_names.end()) throw InputError("\"action\" takes train, ignore or invert");
  MaskStroke stroke{static_cast<MaskAction>(action - action_names.begin())};
  if (!object.contains("points")) return stroke;
  stroke.radius = pixels_in(object.value("radius", nlohmann::json()), "radius");
  const std::vector<std::int64_t> points = numbers_under(object, "points", 0);
  for (std::size_t at = 0; at < points.size(); at += 2) stroke.points.push_back({points[at], points[at + 1]});
  return stroke;
}

ImageEdit edit_from(const nlohmann::json& object) {
  require_keys_among(object, "size crop rotation mask");
  ImageEdit edit;
  const std::vector<std::int64_t> size = numbers_under(object, "size", 2);
  if (size[0] < 1 || size[1] < 1 || size[0] * size[1] > most_image_pixels)
    throw InputError("\"size\" is not that of an image");
  edit.cutout.whole = {size[0], size[1]};
  if (object.contains("crop")) {
    const std::vector<std::int64_t> crop = numbers_under(object, "crop", 4);
    for (std::size_t axis = 0; axis < 2; ++axis) {
      if (crop[axis] < 0 || crop[axis + 2] < 1 || crop[axis] + crop[axis + 2] > size[axis])
        throw InputError("\"crop\" takes a left, top, width and height inside the image");
    }
    edit.cutout.area = Area{crop[0], crop[1], crop[2], crop[3]};
  }
  const std::int64_t degrees = pixels_in(object.value("rotation", nlohmann::json(0)), "rotation");
  if (degrees % 90 != 0) throw InputError("\"rotation\" takes 0, 90, 180 or 270");
  edit.cutout.quarter_turns = static_cast<int>((degrees / 90 % 4 + 4) % 4);
  const nlohmann::json strokes = object.value("mask", nlohmann::json::array());
  if (!strokes.is_array()) throw InputError("\"mask\" takes a list of strokes");
  for (const nlohmann::json& stroke : strokes) edit.strokes.push_back(stroke_from(stroke));
  return edit;
}

nlohmann::ordered_json edit_json(const ImageEdit& edit) {
  const auto& [whole, area, quarter_turns] = edit.cutout;
  nlohmann::ordered_json object;
  object["size"] = {whole.width, whole.height};
  if (area) object["crop"] = {area->left, area->top, area->width, area->height};
  if (quarter_turns != 0) object["rotation"] = 90 * quarter_turns;
  for (const MaskStroke& stroke : edit.strokes) {
    nlohmann::ordered_json& entry = object["mask"].emplace_back();
    entry["action"] = action_names.at(static_cast<std::size_t>(stroke.action));
    if (!stroke.points.empty()) entry["radius"] = stroke.radius;
    for (const Pixel point : stroke.points) {
      entry["points"].push_back(point.x);
      entry["points"].push_back(point.y);
    }
  }
  return object;
}

constexpr const char* edits_remedy =
    "or remove dataset.edits to train without the rotations, crops and masks made in the studio.";

nlohmann::json parsed_edits(const fs::path& file) {
  if (std::error_code unknown; !fs::exists(file, unknown))
    throw InputError(file.string(), ": is missing. Put it back, ", edits_remedy);
  const std::string bytes = read_file(file);
  refuse_other_formats(file, bytes);
  const std::string text = decode_text(bytes, file.string());
  try {
    nlohmann::json all = parse_bounded_json(text);
    if (!all.is_object()) throw InputError("it does not hold an object.");
    return all;
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    const std::size_t label_end = cause.starts_with('[') ? cause.find("] ") + 2 : 0;
    throw InputError(file.string(), ": is damaged (", printable_text(cause.substr(label_end, 200)),
                     "). Mend it, ", edits_remedy);
  }
}

}  // namespace

ImageEdits read_edits(const fs::path& file) {
  if (file.empty()) return {};
  const nlohmann::json all = parsed_edits(file);
  ImageEdits edits;
  for (const auto& entry : all.items()) {
    try {
      edits.emplace(entry.key(), edit_from(entry.value()));
    } catch (const InputError& error) {
      throw InputError(file.string(), ": the entry for ", entry.key(), " is wrong: ", error.what(),
                       ". Mend it, or take it out.");
    }
  }
  return edits;
}

void update_edits(const fs::path& file, const ImageEdits& changes) {
  ImageEdits edits = fs::exists(file) ? read_edits(file) : ImageEdits();
  for (const auto& [name, edit] : changes) edits[name] = edit;
  std::string lines;
  for (const auto& [name, edit] : edits) {
    if (edit.changes_nothing()) continue;
    lines += (lines.empty() ? "\n  " : ",\n  ") + json_line(nlohmann::json(name)) + ": " +
             json_line(edit_json(edit));
  }
  write_atomically(fs::weakly_canonical(file), '{' + lines + "\n}\n");
}

}  // namespace halftune
