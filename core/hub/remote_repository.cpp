#include "hub/remote_repository.h"

#include <charconv>
#include <utility>

#include "base/error.h"
#include "hub/environment.h"

namespace halftune {
namespace {

// The scheme, the host, the port and the slash that ends them.
std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2)) + "/";
}

std::string header_or(const HttpReply& reply, const std::string& name, const std::string& other) {
  return reply.headers.contains(name) ? reply.header(name) : reply.header(other);
}

std::string bare_tag(std::string tag) {
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  return tag;
}

// The hub states a large file's size and checksum as it points to the store that holds it.
bool describes_linked_file(const HttpReply& reply) {
  return reply.headers.contains("x-linked-etag") && reply.headers.contains("x-linked-size");
}

}  // namespace

bool is_hex_digest(const std::string& text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

RemoteRepository::RemoteRepository(std::string name, std::stop_token stop)
    : name_(std::move(name)), stop_(std::move(stop)), endpoint_(hub_endpoint()), token_(hub_token()) {}

const std::optional<RemoteFile>& RemoteRepository::find(const std::string& file) {
  if (!files_.contains(file)) files_.emplace(file, ask_for(file));
  return files_.at(file);
}

std::string RemoteRepository::transfer(const RemoteFile& file, std::int64_t from,
                                       const std::function<void(std::int64_t, Bytes)>& receive) const {
  const HttpReply reply = follow(file.name, {.from = from, .receive = receive});
  if (!reply.failure.empty()) return reply.failure;
  if (reply.status == 429 || reply.status >= 500)
    return concat("the server answered with status ", reply.status);
  if (reply.status != 200 && reply.status != 206) refuse(reply);
  return "";
}

HttpReply RemoteRepository::follow(const std::string& file, HttpRequest request) const {
  constexpr int most_redirects = 10;
  request.url =
      concat(endpoint_, "/", name_, "/resolve/", commit_.empty() ? "main" : commit_, "/", url_escaped(file));
  request.stop = stop_;
  std::map<std::string, std::string> told_by_hub;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    request.token = request.url.starts_with(origin_of(endpoint_)) ? token_ : "";
    HttpReply reply = http_exchange(request);
    for (const char* name : {"x-repo-commit", "x-linked-etag"}) {
      if (reply.headers.contains(name)) told_by_hub.emplace(name, reply.header(name));
    }
    reply.headers.insert(told_by_hub.begin(), told_by_hub.end());
    if (reply.redirect.empty() || (!request.receive && describes_linked_file(reply))) return reply;
    request.url = reply.redirect;
  }
  throw RunError(name_, ": ", endpoint_, " redirects without end. Check HF_ENDPOINT, or try again later.");
}

std::optional<RemoteFile> RemoteRepository::ask_for(const std::string& file) {
  const HttpReply reply = follow(file, {});
  const std::string code = reply.header("x-error-code");
  if (reply.status == 404 && (code.empty() || code == "EntryNotFound")) return std::nullopt;
  if (!reply.failure.empty() || reply.status >= 400) refuse(reply);

  if (commit_.empty()) commit_ = reply.header("x-repo-commit");
  RemoteFile found{file, bare_tag(header_or(reply, "x-linked-etag", "etag")), -1};
  const std::string size = header_or(reply, "x-linked-size", "content-length");
  std::from_chars(size.data(), size.data() + size.size(), found.size);
  constexpr std::int64_t largest_file = std::int64_t{1} << 40U;
  if (!is_hex_digest(commit_, 40) ||
      !(is_hex_digest(found.checksum, 40) || is_hex_digest(found.checksum, 64)) || found.size < 0 ||
      found.size > largest_file) {
    throw RunError(name_, ": ", endpoint_, " gave no commit, size or checksum for ", file,
                   ". Check HF_ENDPOINT, and any proxy or sign-in page on this network.");
  }
  return found;
}

void RemoteRepository::refuse(const HttpReply& reply) const {
  if (!reply.failure.empty()) {
    throw RunError(name_, ": is not on this machine, and ", endpoint_, " cannot be reached: ", reply.failure,
                   ". Check the name and the connection.");
  }
  const char* about_token = token_.empty() ? "set HF_TOKEN to your access token" : "check your access token";
  if (reply.header("x-error-code") == "GatedRepo") {
    throw InputError(name_, ": is a gated model. Accept its terms at ", endpoint_, "/", name_, ", and ",
                     about_token, ".");
  }
  // Without a token, the hub does not tell a private repository from none.
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    throw InputError(name_, ": there is no such file or folder, and ", endpoint_,
                     " has no model of that name that you may read. Check the name; for a private model, ",
                     about_token, ".");
  }
  throw RunError(name_, ": ", endpoint_, " answered with status ", reply.status, ". Try again later.");
}

}  // namespace halftune
