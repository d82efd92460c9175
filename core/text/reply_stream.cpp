#include "text/reply_stream.h"

#include <utility>

#include "base/strings.h"
#include "text/unicode.h"

namespace halftune {

std::string ReplyStream::add(std::string_view bytes) {
  held_ += bytes;
  if (const std::size_t end = held_.find(marker_); !marker_.empty() && end != std::string::npos) {
    held_.resize(end);
    met_marker_ = true;
    return finish();
  }
  const std::string_view held = held_;
  std::size_t sure = held.size() - std::min(held.size(), marker_.size());
  while (!marker_.starts_with(held.substr(sure))) ++sure;
  if (sure > 0) {
    const std::size_t last = character_start(held, sure - 1);
    if (!is_utf8(held.substr(last, sure - last))) sure = last;
  }
  return release(sure);
}

std::string ReplyStream::finish() { return release(held_.size()); }

std::string ReplyStream::release(std::size_t count) {
  std::string_view text = std::string_view(held_).substr(0, count);
  if (trims_) {
    const std::string_view inner = trim(text);
    if (inner.empty()) return "";
    count = static_cast<std::size_t>(inner.data() - text.data()) + inner.size();
    text = std::exchange(has_begun_, true) ? text.substr(0, count) : inner;
  }
  std::string released = repaired_utf8(text);
  held_.erase(0, count);
  return released;
}

}  // namespace halftune
