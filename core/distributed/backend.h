#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <functional>

#include "train/process_group.h"

namespace halftune {

// The collectives of one c10d backend, as calls that block and throw ProcessGroupEnded.
class Backend {
 public:
  // A wait is given up once `abandoned` holds.
  explicit Backend(
      c10::intrusive_ptr<c10d::Backend> backend, std::function<bool()> abandoned = [] { return false; })
      : backend_(backend.release()), abandoned_(std::move(abandoned)) {}

  void sum(const at::Tensor& tensor) const;
  void broadcast(const at::Tensor& tensor, std::int64_t from) const;
  // This one blocks only in the call that it returns.
  std::function<void()> shift(at::Tensor sent, at::Tensor received, std::int64_t places) const;
  std::vector<nlohmann::json> exchange(const nlohmann::json& own) const;

 private:
  std::vector<at::Tensor> gather(const at::Tensor& own) const;
  using Start = std::function<c10::intrusive_ptr<c10d::Work>()>;
  // Returns a call that waits for the work.
  std::function<void()> begin(const Start& start) const;
  void complete(const Start& start) const { begin(start)(); }
  void await(c10d::Work& work) const;

  // Never destroyed, since that would wait for collectives that a lost process will not join.
  c10d::Backend* backend_;
  std::function<bool()> abandoned_;
};

// The first line of what c10d says, without its source file.
std::string plain_cause(const std::exception& error);

}  // namespace halftune
