#include "hub/http.h"

#include <curl/curl.h>

#include <exception>
#include <iomanip>
#include <memory>
#include <thread>
#include <utility>

#include "base/error.h"
#include "hub/environment.h"

namespace halftune {
namespace {

constexpr long seconds_to_connect = 10;
constexpr long seconds_of_silence = 30;

class Exchange {
 public:
  explicit Exchange(const HttpRequest& request) : request_(request) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started == CURLE_OK) handle_.reset(curl_easy_init());
    if (!handle_) throw RunError("libcurl could not start.");
  }

  HttpReply run() {
    set_options();
    const CURLcode result = curl_easy_perform(handle_.get());
    if (fault_) std::rethrow_exception(fault_);
    if (request_.stop.stop_requested()) throw Interrupted();

    HttpReply reply{.status = status(), .failure = result == CURLE_OK ? "" : curl_easy_strerror(result)};
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(handle_.get(), CURLH_HEADER, -1, header)) != nullptr;) {
      reply.headers[ascii_lower(header->name)] = header->value;
    }
    const char* redirect = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) reply.redirect = redirect;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &retry_after);
    reply.retry_after = std::chrono::seconds(retry_after);
    return reply;
  }

 private:
  void set_options() {
    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(handle_.get(), option, value); };
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "halftune");
    if (const std::string file = hub_certificates_file(); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, seconds_to_connect);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, seconds_of_silence);
    set(CURLOPT_BUFFERSIZE, 1L << 19U);
    set(CURLOPT_NOBODY, request_.receive ? 0L : 1L);
    set(CURLOPT_WRITEFUNCTION, &Exchange::on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &Exchange::on_tick);
    set(CURLOPT_XFERINFODATA, this);
    add_header("Accept-Encoding: identity");
    if (request_.from > 0) add_header(concat("Range: bytes=", request_.from, "-"));
    if (!request_.token.empty()) add_header("Authorization: Bearer " + request_.token);
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // A server may ignore the range, and send the whole file with status 200.
  void take(Bytes piece) {
    const long code = status();
    if (code != 200 && code != 206) return;
    request_.receive((code == 206 ? request_.from : 0) + received_, piece);
    received_ += std::ssize(piece);
  }

  // No exception may pass through libcurl.
  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      exchange.take(bytes_of({data, size}));
      return size;
    } catch (...) {
      exchange.fault_ = std::current_exception();
      return 0;
    }
  }

  // Called at least once a second, even when nothing arrives.
  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Exchange*>(self)->request_.stop.stop_requested() ? 1 : 0;
  }

  const HttpRequest& request_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{nullptr, curl_easy_cleanup};
  std::int64_t received_ = 0;
  std::exception_ptr fault_;
};

}  // namespace

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpReply http_exchange(const HttpRequest& request) { return Exchange(request).run(); }

void wait_unless_stopped(std::chrono::milliseconds time, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds nap(50);
  for (; time.count() > 0 && !stop.stop_requested(); time -= nap) std::this_thread::sleep_for(nap);
  if (stop.stop_requested()) throw Interrupted();
}

std::string url_escaped(std::string_view path) {
  constexpr std::string_view plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/";
  std::string escaped;
  for (const char letter : path) {
    const int byte = static_cast<unsigned char>(letter);
    escaped += plain.find(letter) != std::string_view::npos
                   ? std::string(1, letter)
                   : concat('%', std::hex, std::uppercase, std::setfill('0'), std::setw(2), byte);
  }
  return escaped;
}

}  // namespace halftune
