#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

// TensorBoard's event files: protobuf messages, each framed by its length and two checksums.
namespace halftune {

struct RecordTime {
  double wall_time = 0;  // seconds since 1970
  std::int64_t step = 0;
};

// Each of these gives one whole record. A file must begin with the first.
std::string version_record(double wall_time);
// Makes TensorBoard forget what it has read of this step and later ones.
std::string restart_record(RecordTime moment);
std::string scalar_record(RecordTime moment, const std::string& tag, double value);
// Throws InputError if it is no PNG.
std::string image_record(RecordTime moment, const std::string& tag, const std::string& description,
                         std::string_view png);
std::string text_record(RecordTime moment, const std::string& tag, const std::string& markdown);

// Updates the tags that have a value at this step with the records of one file, as far as those are whole.
void note_tags_at(std::int64_t step, std::string_view file, std::set<std::string>& tags);

}  // namespace halftune
