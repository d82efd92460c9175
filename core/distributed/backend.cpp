#include "distributed/backend.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <thread>

#include "base/strings.h"

namespace halftune {

std::string plain_cause(const std::exception& error) {
  std::string line = split(error.what(), '\n').front();
  if (const std::size_t end = line.find("] "); line.starts_with('[') && end != std::string::npos)
    line.erase(0, end + 2);
  return line.substr(0, line.find(". "));
}

namespace {

[[noreturn]] void report_loss(const std::exception& error) {
  throw ProcessGroupEnded(concat("Another process of this run has died or cannot be reached (",
                                 plain_cause(error),
                                 "). Earlier checkpoints are whole: run it again with --resume."));
}

}  // namespace

std::function<void()> Backend::begin(const Start& start) const {
  if (abandoned_()) throw ProcessGroupEnded();
  try {
    return [this, work = start()] { await(*work); };
  } catch (const std::exception& error) {
    report_loss(error);
  }
}

void Backend::await(c10d::Work& work) const {
  const auto began = std::chrono::steady_clock::now();
  try {
    // c10d's own wait cannot be given up. Looking ever less often keeps both short and long waits cheap.
    while (!abandoned_()) {
      if (work.isCompleted()) {
        work.wait();
        return;
      }
      std::this_thread::sleep_for(
          std::clamp<std::chrono::nanoseconds>((std::chrono::steady_clock::now() - began) / 32,
                                               std::chrono::microseconds(20), std::chrono::milliseconds(5)));
    }
  } catch (const std::exception& error) {
    report_loss(error);
  }
  throw ProcessGroupEnded();
}

std::function<void()> Backend::shift(at::Tensor sent, at::Tensor received, std::int64_t places) const {
  const std::int64_t size = backend_->getSize();
  std::vector<std::int64_t> outgoing(size);
  std::vector<std::int64_t> incoming(size);
  outgoing[(backend_->getRank() + places) % size] = sent.numel();
  incoming[(backend_->getRank() + size - places) % size] = received.numel();
  return begin([&] { return backend_->alltoall_base(received, sent, incoming, outgoing); });
}

void Backend::sum(const at::Tensor& tensor) const {
  std::vector<at::Tensor> tensors = {tensor};
  complete([&] { return backend_->allreduce(tensors); });
}

void Backend::broadcast(const at::Tensor& tensor, std::int64_t from) const {
  std::vector<at::Tensor> tensors = {tensor};
  complete([&] { return backend_->broadcast(tensors, {.rootRank = from}); });
}

std::vector<at::Tensor> Backend::gather(const at::Tensor& own) const {
  std::vector<at::Tensor> inputs = {own};
  std::vector<std::vector<at::Tensor>> outputs(1);
  for (int rank = 0; rank < backend_->getSize(); ++rank) outputs.front().push_back(at::empty_like(own));
  complete([&] { return backend_->allgather(outputs, inputs); });
  return outputs.front();
}

// As CBOR, which unlike JSON's text keeps NaN and any file's name.
std::vector<nlohmann::json> Backend::exchange(const nlohmann::json& own) const {
  const std::vector<std::uint8_t> bytes = nlohmann::json::to_cbor(own);
  const at::Tensor lengths = at::cat(gather(at::full({1}, std::ssize(bytes), at::kLong)));
  const at::Tensor padded = at::zeros({lengths.max().item<std::int64_t>()}, at::kByte);
  std::ranges::copy(bytes, padded.data_ptr<std::uint8_t>());
  std::vector<nlohmann::json> messages;
  for (const at::Tensor& heard : gather(padded)) {
    const auto* first = heard.const_data_ptr<std::uint8_t>();
    messages.push_back(nlohmann::json::from_cbor(first, first + heard.numel(), /*strict=*/false));
  }
  return messages;
}

}  // namespace halftune
