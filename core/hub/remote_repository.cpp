#include "hub/remote_repository.h"

#include <utility>

#include "base/error.h"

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

bool is_passing_trouble(const HttpReply& reply) {
  return reply.status == 408 || reply.status == 429 || reply.status >= 500;
}

// By Retry-After, or else by the hub's own header, such as: RateLimit: "resolvers";r=0;t=55
std::chrono::seconds wait_asked_for(const HttpReply& reply) {
  if (reply.retry_after.count() > 0 || reply.status != 429) return reply.retry_after;
  const std::string limit = replace_all(reply.header("ratelimit"), " ", "");
  constexpr std::string_view spent = ";r=0;t=";
  const std::size_t at = limit.find(spent);
  return std::chrono::seconds(at == std::string::npos ? 0
                                                      : leading_number<int>(limit.substr(at + spent.size())));
}

bool is_missing_file(const HttpReply& reply) {
  const std::string code = reply.header("x-error-code");
  return reply.status == 404 && (code.empty() || code == "EntryNotFound");
}

}  // namespace

bool is_hex_digest(const std::string& text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

RemoteRepository::RemoteRepository(std::string name, std::stop_token stop,
                                   std::function<void(const std::string&)> tell)
    : name_(std::move(name)),
      stop_(std::move(stop)),
      tell_(std::move(tell)),
      endpoint_(hub_endpoint()),
      token_(hub_token()) {}

const std::optional<RemoteFile>& RemoteRepository::find(const std::string& file) {
  if (!files_.contains(file)) files_.emplace(file, ask_for(file));
  return files_.at(file);
}

std::string RemoteRepository::transfer(const RemoteFile& file, std::int64_t from,
                                       const std::function<void(std::int64_t, Bytes)>& receive) {
  const HttpReply reply = ask(file.name, {.from = from, .receive = receive});
  if (!reply.failure.empty()) return reply.failure;
  if (reply.status != 200 && reply.status != 206) refuse(reply);
  return "";
}

// The hub refuses a stale token even for a model that needs none.
HttpReply RemoteRepository::ask(const std::string& file, const HttpRequest& request) {
  HttpRequest signed_in = request;
  if (!token_rejected_) signed_in.token = token_.text;
  HttpReply reply = ask_patiently(file, signed_in);
  if (signed_in.token.empty() || (reply.status != 401 && reply.status != 403)) return reply;
  HttpReply anonymous = ask_patiently(file, request);
  const bool is_public = anonymous.failure.empty() && (anonymous.status < 400 || is_missing_file(anonymous));
  if (!is_public && reply.status == 403) return reply;
  token_rejected_ = true;
  if (is_public) tell_(concat("the access token in ", token_.source, " was rejected, going on without it"));
  return anonymous;
}

HttpReply RemoteRepository::ask_patiently(const std::string& file, const HttpRequest& request) const {
  using std::chrono::seconds;
  // The hub counts requests in windows of five minutes.
  constexpr seconds longest_wait(15 * 60);
  constexpr int most_retries = 6;
  for (int retries = 0;; ++retries) {
    HttpReply reply = follow(file, request);
    if (!is_passing_trouble(reply)) return reply;
    const seconds asked = wait_asked_for(reply);
    const std::string trouble = concat(endpoint_, reply.status == 429 ? " limits requests" : " is in trouble",
                                       " (status ", reply.status, ")");
    if (retries == most_retries || asked > longest_wait) {
      throw RunError(
          name_, ": ", trouble, ". Try again ",
          asked.count() > 0 ? concat("in ", asked.count(), " s") : "later",
          ", and the download resumes from where it is.",
          reply.status == 429 && request.token.empty() ? " With HF_TOKEN set, the limit is higher." : "");
    }
    const seconds wait = asked.count() > 0 ? asked : seconds(1 << retries);
    tell_(concat(trouble, ", trying again in ", wait.count(), " s"));
    wait_unless_stopped(wait, stop_);
  }
}

HttpReply RemoteRepository::follow(const std::string& file, HttpRequest request) const {
  constexpr int most_redirects = 10;
  request.url =
      concat(endpoint_, "/", name_, "/resolve/", commit_.empty() ? "main" : commit_, "/", url_escaped(file));
  request.stop = stop_;
  const std::string token = request.token;
  std::map<std::string, std::string> told_by_hub;
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    request.token = request.url.starts_with(origin_of(endpoint_)) ? token : "";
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
  const HttpReply reply = ask(file, {});
  if (is_missing_file(reply)) return std::nullopt;
  if (!reply.failure.empty() || reply.status >= 400) refuse(reply);

  if (commit_.empty()) commit_ = reply.header("x-repo-commit");
  RemoteFile found{file, bare_tag(header_or(reply, "x-linked-etag", "etag")),
                   leading_number<std::int64_t>(header_or(reply, "x-linked-size", "content-length"), -1)};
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
  const bool gated = reply.header("x-error-code") == "GatedRepo";
  const bool denied = reply.status == 401 || reply.status == 403 || reply.status == 404;
  if (denied && token_rejected_) {
    throw InputError(name_, ": ", endpoint_, " rejected the access token in ", token_.source,
                     ", which may have expired or been revoked. Replace it with a new one. ",
                     gated ? "This is a gated model, which needs a token."
                           : "If the model is public, check its name too: none was found without the token.");
  }
  const char* about_token =
      token_.text.empty() ? "set HF_TOKEN to your access token" : "check that your access token may read it";
  if (gated) {
    throw InputError(name_, ": is a gated model. Accept its terms at ", endpoint_, "/", name_, ", and ",
                     about_token, ".");
  }
  // Without a token, the hub does not tell a private repository from none.
  if (denied) {
    throw InputError(name_, ": there is no such file or folder, and ", endpoint_,
                     " has no model of that name that you may read. Check the name; for a private model, ",
                     about_token, ".");
  }
  throw RunError(name_, ": ", endpoint_, " answered with status ", reply.status, ". Try again later.");
}

}  // namespace halftune
