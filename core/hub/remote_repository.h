#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>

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
  RemoteRepository(std::string name, std::stop_token stop);

  // Unset if there is no such file. Throws InputError, RunError or Interrupted.
  const std::optional<RemoteFile>& find(const std::string& file);

  // Known once a file has been found.
  const std::string& commit() const { return commit_; }

  // Returns why the transfer broke off, if that is worth another try, and otherwise nothing.
  std::string transfer(const RemoteFile& file, std::int64_t from,
                       const std::function<void(std::int64_t offset, Bytes piece)>& receive) const;

 private:
  HttpReply follow(const std::string& file, HttpRequest request) const;
  std::optional<RemoteFile> ask_for(const std::string& file);
  [[noreturn]] void refuse(const HttpReply& reply) const;

  std::string name_;
  std::stop_token stop_;
  std::string endpoint_;
  std::string token_;
  std::string commit_;
  std::map<std::string, std::optional<RemoteFile>> files_;
};

}  // namespace halftune
