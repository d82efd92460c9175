#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

struct HttpRequest {
  std::string url;
  std::string token;      // empty: none
  std::int64_t from = 0;  // the first byte wanted
  // Takes each piece of a successful reply, with its place in the whole file. Unset: only headers are wanted.
  std::function<void(std::int64_t offset, Bytes piece)> receive;
  std::stop_token stop;
};

struct HttpReply {
  long status = 0;
  std::map<std::string, std::string> headers;  // by name in lower case
  std::string redirect;                        // the whole address, if the reply points elsewhere
  std::string failure;                         // why it never came or broke off
  std::chrono::seconds retry_after{0};         // 0: the server names no time

  // Empty if absent.
  std::string header(const std::string& name) const;
};

// One exchange: a redirect is not followed, so the caller decides who sees the token. Throws Interrupted, and
// whatever `receive` throws.
HttpReply http_exchange(const HttpRequest& request);

// Throws Interrupted as soon as a stop is asked for.
void wait_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop);

// Keeps the slashes.
std::string url_escaped(std::string_view path);

}  // namespace halftune
