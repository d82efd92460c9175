#include "tensorboard/event_records.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <array>
#include <bit>
#include <functional>
#include <optional>

#include "base/error.h"

namespace halftune {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

// The numbers of fields, from TensorBoard's event.proto, summary.proto and tensor.proto.
namespace event_field {
constexpr protozero::pbf_tag_type wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
}
namespace value_field {
constexpr protozero::pbf_tag_type tag = 1, simple_value = 2, image = 4, tensor = 8, metadata = 9;
}
constexpr protozero::pbf_tag_type summary_value_field = 1;
enum class DataClass { tensor = 2, blob_sequence = 3 };

constexpr std::size_t length_size = 8, checksum_size = 4;

// CRC-32C, rotated and offset as TFRecord files have it.
std::uint32_t masked_checksum(std::string_view bytes) {
  static constexpr auto remainders = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = table[byte] >> 1U ^ (table[byte] & 1U) * 0x82F63B78U;
    }
    return table;
  }();
  std::uint32_t sum = ~0U;
  for (const char byte : bytes)
    sum = remainders[(sum ^ static_cast<unsigned char>(byte)) & 0xFFU] ^ sum >> 8U;
  return std::rotr(~sum, 15) + 0xA282EAD8U;
}

std::string little_endian(std::uint64_t number, std::size_t size) {
  std::string bytes;
  for (; bytes.size() < size; number >>= 8U) bytes += static_cast<char>(number & 0xFFU);
  return bytes;
}

std::string with_checksum(const std::string& bytes) {
  return bytes + little_endian(masked_checksum(bytes), checksum_size);
}

std::optional<std::string_view> take_message(std::string_view& file) {
  constexpr std::size_t frame_size = length_size + 2 * checksum_size;
  if (file.size() < frame_size) return std::nullopt;
  std::uint64_t length = 0;
  for (std::size_t at = length_size; at > 0; --at)
    length = length << 8U | static_cast<unsigned char>(file[at - 1]);
  if (length > file.size() - frame_size) return std::nullopt;
  const std::string_view message = file.substr(length_size + checksum_size, length);
  file.remove_prefix(frame_size + length);
  return message;
}

std::string event_record(RecordTime moment, const std::function<void(pbf_writer&)>& add_content) {
  std::string message;
  pbf_writer event(message);
  event.add_double(event_field::wall_time, moment.wall_time);
  event.add_int64(event_field::step, moment.step);
  add_content(event);
  return with_checksum(little_endian(message.size(), length_size)) + with_checksum(message);
}

std::string value_record(RecordTime moment, const std::string& tag,
                         const std::function<void(pbf_writer&)>& add_content) {
  return event_record(moment, [&](pbf_writer& event) {
    pbf_writer summary(event, event_field::summary);
    pbf_writer value(summary, summary_value_field);
    value.add_string(value_field::tag, tag);
    add_content(value);
  });
}

void add_metadata(pbf_writer& value, const char* plugin, DataClass data_class,
                  const std::string& description = "") {
  constexpr int plugin_field = 1, name_field = 1, description_field = 3, class_field = 4;
  pbf_writer metadata(value, value_field::metadata);
  pbf_writer(metadata, plugin_field).add_string(name_field, plugin);
  metadata.add_string(description_field, description);
  metadata.add_enum(class_field, static_cast<std::int32_t>(data_class));
}

void note_tag_of(pbf_reader event, std::int64_t wanted_step, std::set<std::string>& tags) {
  constexpr auto counted = protozero::pbf_wire_type::length_delimited;
  if (!event.next(event_field::step, protozero::pbf_wire_type::varint)) return;
  const std::int64_t step = event.get_int64();
  if (!event.next()) return;
  if (event.tag() == event_field::session_log && step <= wanted_step) tags.clear();
  if (event.tag() != event_field::summary || !event.has_wire_type(counted) || step != wanted_step) return;
  for (pbf_reader summary = event.get_message(); summary.next(summary_value_field, counted);) {
    if (pbf_reader value = summary.get_message(); value.next(value_field::tag, counted))
      tags.insert(value.get_string());
  }
}

}  // namespace

std::string version_record(double wall_time) {
  return event_record(
      {wall_time}, [](pbf_writer& event) { event.add_string(event_field::file_version, "brain.Event:2"); });
}

std::string restart_record(RecordTime moment) {
  constexpr int status_field = 1, start = 1;
  return event_record(moment, [&](pbf_writer& event) {
    pbf_writer(event, event_field::session_log).add_enum(status_field, start);
  });
}

std::string scalar_record(RecordTime moment, const std::string& tag, double value) {
  return value_record(moment, tag, [&](pbf_writer& entry) {
    entry.add_float(value_field::simple_value, static_cast<float>(value));
  });
}

std::string image_record(RecordTime moment, const std::string& tag, const std::string& description,
                         std::string_view png) {
  constexpr std::size_t width_at = 16, height_at = 20, side_size = 4;
  constexpr int height_field = 1, width_field = 2, colours_field = 3, file_field = 4;
  if (!png.starts_with("\x89PNG") || png.size() < height_at + side_size) throw InputError("is not a PNG.");
  const auto side = [&](std::size_t at) {
    std::uint32_t pixels = 0;
    for (const char byte : png.substr(at, side_size))
      pixels = pixels << 8U | static_cast<unsigned char>(byte);
    return pixels;
  };
  return value_record(moment, tag, [&](pbf_writer& value) {
    add_metadata(value, "images", DataClass::blob_sequence, description);
    pbf_writer image(value, value_field::image);
    image.add_uint32(height_field, side(height_at));
    image.add_uint32(width_field, side(width_at));
    image.add_uint32(colours_field, 3);
    image.add_bytes(file_field, png.data(), png.size());
  });
}

std::string text_record(RecordTime moment, const std::string& tag, const std::string& markdown) {
  constexpr int type_field = 1, string_type = 7, string_field = 8;
  return value_record(moment, tag, [&](pbf_writer& value) {
    add_metadata(value, "text", DataClass::tensor);
    pbf_writer tensor(value, value_field::tensor);
    tensor.add_enum(type_field, string_type);
    tensor.add_bytes(string_field, markdown);
  });
}

void note_tags_at(std::int64_t step, std::string_view file, std::set<std::string>& tags) try {
  while (const auto message = take_message(file)) note_tag_of({message->data(), message->size()}, step, tags);
} catch (const protozero::exception&) {
  return;  // TensorBoard stops there too.
}

}  // namespace halftune
