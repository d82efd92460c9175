#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>

#include "hub/cached_repository.h"
#include "hub/environment.h"
#include "hub/http.h"

namespace halftune {

struct RemoteFile {
  std::string name;
  std::string checksum;  // SHA-256 for a file in LFS, and otherwise git's SHA-1
  std::int64_t size = 0;
};

// Hex digits, that many. What a server says becomes a file's name only after this.
bool is_hex_digest(const std::string& text, std::size_t length);

// A repository on the hub, at the commit that its main branch had when it was first asked.
class RemoteRepository {
 public:
  // `tell` hears of each wait for a busy server, and of a token that is set aside.
  RemoteRepository(std::string name, std::stop_token stop, std::function<void(const std::string&)> tell);

  // Unset if there is no such file. Throws InputError, RunError or Interrupted.
  const std::optional<RemoteFile>& find(const std::string& file);

  // Known once a file has been found.
  const std::string& commit() const { return commit_; }

  // Returns why the transfer broke off, if that is worth another try, and otherwise nothing.
  std::string transfer(const RemoteFile& file, std::int64_t from,
                       const std::function<void(std::int64_t offset, Bytes piece)>& receive);

 private:
  HttpReply ask(const std::string& file, const HttpRequest& request);
  HttpReply ask_patiently(const std::string& file, const HttpRequest& request) const;
  HttpReply follow(const std::string& file, HttpRequest request) const;
  std::optional<RemoteFile> ask_for(const std::string& file);
  [[noreturn]] void refuse(const HttpReply& reply) const;

  std::string name_;
  std::stop_token stop_;
  std::function<void(const std::string&)> tell_;
  std::string endpoint_;
  HubToken token_;
  bool token_rejected_ = false;
  std::string commit_;
  std::map<std::string, std::optional<RemoteFile>> files_;
};

// Puts the file into its commit's snapshot once its checksum holds. Whatever ends it early, the next call
// goes on from the bytes that came. Waits for another process that is fetching the same file. `progress` is
// told how many bytes are there. Throws InputError, RunError or Interrupted.
void download_file(RemoteRepository& remote, const RemoteFile& file, const CachedRepository& cache,
                   const std::function<void(std::int64_t)>& progress, const std::stop_token& stop);

}  // namespace halftune
