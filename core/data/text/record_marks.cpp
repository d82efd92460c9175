#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"
#include "data/file_names.h"
#include "data/text/record_fields.h"

namespace halftune {
namespace {

using MarkField = RecordFields::Field;
using MarkWords = std::set<std::string_view>;

bool is_switch(std::string_view name) {
  static const MarkWords names = {"weight",    "loss_weight",  "sample_weight",  "train",     "training",
                                  "trainable", "should_train", "do_train",       "loss",      "compute_loss",
                                  "has_loss",  "loss_mask",    "step_loss_mask", "is_correct"};
  return names.contains(name);
}

// Unset if the field is no mark.
std::optional<bool> allows_training(const MarkField& field) {
  static const MarkWords vetoes = {"masked",  "is_masked", "skip",        "ignore",
                                   "exclude", "is_wrong",  "is_incorrect"};
  if (field.value->is_structured()) return std::nullopt;
  if (is_switch(field.name)) {
    const std::string word = ascii_lower(std::string(trim(field.text())));
    if (field.says_no() || word == "no") return false;
    if (word == "yes" || field.says_yes() || texts_within(*field.value).empty()) return true;
  }
  if (vetoes.contains(field.name) && (field.says_yes() || field.says_no())) return field.says_no();
  // A number under these may be an option's index, or a mask of either sense.
  if (field.name == "correct" && field.is_truth_value()) return field.says_yes();
  if (field.name == "mask" && field.is_truth_value()) return field.says_no();
  return std::nullopt;
}

bool has_veto(const RecordJson& part) {
  return part.is_object() && std::ranges::any_of(RecordFields(part, {}).rest(), [](const MarkField& field) {
           return !allows_training(field).value_or(true);
         });
}

[[noreturn]] void refuse_partial_mark(const std::string& name) {
  throw InputError("marks a part as not to be trained, under \"", excerpt(name),
                   R"(", but a reply trains whole. Remove that part, or give its message "train": false.)");
}

[[noreturn]] void refuse_media_under(const std::string& name) {
  throw InputError("has \"", excerpt(name),
                   "\", but a language model sees only text. Remove such records, or, if the text stands by "
                   "itself, name the key in dataset.ignore_fields.");
}

// As the reader of Parquet gives them, and as the hub keeps an image: {"bytes": ..., "path": ...}.
bool holds_bytes(const RecordJson& value) {
  if (value.contains("bytes") && value.size() == (value.contains("path") ? 2U : 1U)) return true;
  return value.is_structured() && std::any_of(value.begin(), value.end(), holds_bytes);
}

bool is_media_address(std::string_view text) {
  static const MarkWords extensions = {".mp4", ".mkv", ".webm", ".avi", ".mov",
                                       ".wav", ".mp3", ".flac", ".ogg"};
  if (text.starts_with("data:image/") || text.starts_with("data:audio/")) return true;
  if (std::ranges::count(text, ' ') > 3) return false;
  const fs::path path(text.substr(0, text.find('?')));
  return looks_like_image(path) || extensions.contains(extension_of(path));
}

bool is_media_key(std::string_view name) {
  static const MarkWords images = {"image",   "images",   "img",   "imgs",
                                   "picture", "pictures", "photo", "photos"};
  const std::string_view first = name.substr(0, name.find_first_of("_0123456789"));
  // Questions on a transcript often keep the recording's id.
  return images.contains(first) || ((first == "video" || first == "audio") && !name.ends_with("_id"));
}

}  // namespace

bool take_training_marks(RecordFields& fields, std::vector<UnusedField>& unused) {
  bool wanted = true;
  std::string partial;
  for (const MarkField& field : fields.rest()) {
    if (const std::optional<bool> allows = allows_training(field)) {
      fields.take({field.name});
      wanted &= *allows;
      if (*allows && field.value->is_number() && !field.says_no() && !field.says_yes())
        unused.push_back({field.name});
    } else if (field.value->is_structured() && (is_switch(field.name) || field.name.starts_with("train")) &&
               std::any_of(field.value->begin(), field.value->end(), [](const RecordJson& part) {
                 return has_veto(part) || MarkField{"", &part}.says_no();
               })) {
      partial = field.name;
    }
  }
  if (wanted && !partial.empty()) refuse_partial_mark(partial);
  return wanted;
}

void refuse_marked_parts(const MarkField& reply) {
  if (reply.is_filled() && reply.value->is_array() &&
      std::any_of(reply.value->begin(), reply.value->end(), has_veto))
    refuse_partial_mark(reply.name);
}

void refuse_named_media(const RecordFields& fields) {
  static const ColumnNames names = {"images",      "image",  "image_url", "image_urls", "image_path",
                                    "image_paths", "videos", "video",     "audios",     "audio"};
  if (const MarkField media = fields.find(names); media.is_filled() && *media.value != "[]")
    refuse_media_under(media.name);
}

void refuse_other_media(const MarkField& field, bool of_document) {
  const std::string& name = field.name;
  const bool is_digest = name.ends_with("id") || name.ends_with("hash") || name.starts_with("meta");
  if (!is_digest && holds_bytes(*field.value)) refuse_media_under(name);
  if (name == "source" || name == "rejected" || (of_document && name != "file_name" && !is_media_key(name)))
    return;
  const std::vector<std::string_view> texts = texts_within(*field.value);
  if (std::ranges::any_of(texts, is_media_address)) refuse_media_under(name);
  // A sentence under such a key is a caption or a title, and is accounted for as text.
  if (!of_document && is_media_key(name) && !field.says_no() && *field.value != "[]" &&
      !(field.value->is_string() && is_prose(texts))) {
    refuse_media_under(name);
  }
}

}  // namespace halftune
