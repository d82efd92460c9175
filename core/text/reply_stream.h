#pragma once

#include <string>
#include <string_view>

namespace halftune {

// From the bytes of a reply's tokens to text that may be shown at once. It holds back what may yet turn out
// to be part of a character, of the marker that ends the reply, or of white space at its end.
class ReplyStream {
 public:
  // The marker may be empty. With `trims`, white space at either end is left out.
  ReplyStream(std::string marker, bool trims) : marker_(std::move(marker)), trims_(trims) {}

  // Both return valid UTF-8.
  std::string add(std::string_view bytes);
  std::string finish();

  bool met_marker() const { return met_marker_; }

 private:
  std::string release(std::size_t count);

  std::string marker_;
  bool trims_;
  std::string held_;
  bool has_begun_ = false;
  bool met_marker_ = false;
};

}  // namespace halftune
