#include "tensorboard/event_file.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <iomanip>
#include <map>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text_encoding.h"

namespace halftune {
namespace {

// TensorBoard reads files in the order of their names, which therefore hold a count and not the time.
fs::path event_file_path(const fs::path& folder, std::int64_t number) {
  return folder / concat("events.out.tfevents.", std::setfill('0'), std::setw(6), number, ".halftune");
}

std::map<std::int64_t, fs::path> event_files_in(const fs::path& folder) {
  std::map<std::int64_t, fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string digits = entry.path().stem().extension().string();
    const auto number = digits.empty() ? 0 : leading_number<std::int32_t>(digits.substr(1));
    if (entry.path() == event_file_path(folder, number)) files[number] = entry.path();
  }
  return files;
}

double gibibytes(std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

bool is_plain_phrase(const std::string& text) {
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || std::isalpha(byte) != 0; };
  const auto is_plain = [&](unsigned char byte) {
    return is_letter(byte) ||
           std::string_view("0123456789 ,.?!'-").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  return !text.empty() && is_letter(text.front()) && std::ranges::all_of(text, is_plain);
}

// TensorBoard shows every text as Markdown, which would drop tags and fetch images. Within a fence that is
// longer than any of its own, a text stays as it is.
std::string verbatim(const std::string& text) {
  if (is_plain_phrase(text)) return text;
  std::string fence = "```";
  // Its reader takes these characters out before it looks for fences.
  std::string seen = text;
  std::erase_if(seen, [](char byte) { return byte == '\0' || byte == '\x02' || byte == '\x03'; });
  while (seen.find(fence) != std::string::npos) fence += '`';
  return concat(fence, "\n", text, "\n", fence);
}

std::string preview_markdown(const PreviewEvent& preview) {
  return concat("#### Prompt\n\n", verbatim(preview.prompt), "\n\n#### Tuned\n\n", verbatim(*preview.text),
                preview.base_text ? "\n\n#### Base\n\n" + verbatim(*preview.base_text) : "");
}

void add_preference(const std::string& group, const std::optional<Preference>& preference,
                    const std::function<void(const std::string&, double)>& add_scalar) {
  if (!preference) return;
  add_scalar(group + "margin", preference->margin);
  add_scalar(group + "win_rate", preference->win_rate);
  add_scalar(group + "chosen_reward", preference->chosen_reward);
  add_scalar(group + "rejected_reward", preference->rejected_reward);
}

}  // namespace

EventFile::EventFile(const fs::path& folder, RecordTime start) {
  if (std::error_code failure; !fs::create_directories(folder, failure) && failure) {
    throw RunError(folder.string(), ": cannot be made: ", failure.message(), ".");
  }
  const std::map<std::int64_t, fs::path> earlier = event_files_in(folder);
  if (start.step > 0) {
    std::set<std::string> tags;
    for (const auto& [number, path] : earlier) {
      const MappedFile file(path);
      note_tags_at(start.step, {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()},
                   tags);
    }
    for (const std::string& tag : tags) added_.emplace(start.step, tag);
  }
  path_ = event_file_path(folder, earlier.empty() ? 1 : earlier.rbegin()->first + 1);
  stream_.open(path_, std::ios::binary);
  require_written();
  write(version_record(start.wall_time));
  // From the beginning, the previews of step 0 come again too.
  write(restart_record({start.wall_time, start.step == 0 ? 0 : start.step + 1}));
}

void EventFile::add(const Event& event, double wall_time) {
  if (const auto* step = std::get_if<StepEvent>(&event)) add_step(*step, wall_time);
  if (const auto* validation = std::get_if<ValidationEvent>(&event)) add_validation(*validation, wall_time);
  if (const auto* preview = std::get_if<PreviewEvent>(&event)) add_preview(*preview, wall_time);
  if (const auto* rescue = std::get_if<RescueEvent>(&event)) {
    write(restart_record({wall_time, rescue->step + 1}));
    added_.erase(added_.lower_bound({rescue->step + 1, ""}), added_.end());
  }
}

void EventFile::add_step(const StepEvent& step, double wall_time) {
  const auto add_scalar = [&](const std::string& tag, double value) {
    write(scalar_record({wall_time, step.step}, tag, value));
  };
  add_scalar("train/loss", step.loss);
  add_scalar("train/learning_rate", step.learning_rate);
  add_scalar("train/loss_scale", step.scale);
  add_scalar("train/gradient_norm", step.gradient_norm);
  add_preference("train/", step.preference, add_scalar);
  add_scalar("speed/seconds", step.seconds);
  if (step.tokens > 0 && step.seconds > 0)
    add_scalar("speed/tokens_per_second", static_cast<double>(step.tokens) / step.seconds);
  add_scalar("memory/allocated_gib", gibibytes(step.memory.allocated));
  add_scalar("memory/reserved_gib", gibibytes(step.memory.reserved));
  add_scalar("memory/peak_gib", gibibytes(step.memory.peak));
}

void EventFile::add_validation(const ValidationEvent& validation, double wall_time) {
  const auto add_scalar = [&](const std::string& tag, double value) {
    add_once(validation.step, tag, scalar_record({wall_time, validation.step}, tag, value));
  };
  add_scalar("validation/loss", validation.loss);
  if (validation.perplexity) add_scalar("validation/perplexity", *validation.perplexity);
  add_preference("validation/", validation.preference, add_scalar);
}

void EventFile::add_preview(const PreviewEvent& preview, double wall_time) {
  // The file's name ends with the number of its prompt.
  const std::string tag = "preview/" + split(fs::path(preview.path).stem().string(), '-').back();
  const RecordTime moment{wall_time, preview.step};
  if (const std::string curve = replace_all(tag, "preview/", "likeness/"); preview.score)
    add_once(preview.step, curve, scalar_record(moment, curve, preview.score->likeness));
  if (preview.text) return add_once(preview.step, tag, text_record(moment, tag, preview_markdown(preview)));
  try {
    add_once(preview.step, tag,
             image_record(moment, tag, verbatim(printable_text(preview.prompt)), read_file(preview.path)));
  } catch (const InputError&) {
    return;  // Somebody has already removed the image.
  }
}

void EventFile::add_once(std::int64_t step, const std::string& tag, const std::string& record) {
  if (added_.emplace(step, tag).second) write(record);
}

void EventFile::write(const std::string& record) {
  stream_ << record;
  require_written();
}

void EventFile::flush() {
  stream_.flush();
  require_written();
}

void EventFile::require_written() const {
  if (!stream_) throw RunError(path_.string(), ": cannot be written: ", std::strerror(errno), ".");
}

}  // namespace halftune
