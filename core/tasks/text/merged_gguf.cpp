#include <ATen/ATen.h>

#include <cmath>

#include "base/hash.h"
#include "base/text_encoding.h"
#include "device/parallel.h"
#include "formats/ggml.h"
#include "tasks/text/gguf_mix.h"
#include "tasks/text/merge.h"
#include "tasks/text/modelfile.h"

namespace halftune {
namespace {

constexpr std::int64_t values_in_slice = std::int64_t{1} << 21;
constexpr std::int64_t values_in_turn = std::int64_t{1} << 14;  // of one thread; a multiple of every block

at::ScalarType plain_dtype(const std::string& dtype) {
  return dtype == "F32" ? at::kFloat : dtype == "BF16" ? at::kBFloat16 : at::kHalf;
}

// Calls `code` with each part of the values and the blocks that hold it, on all cores.
void code_in_parallel(GgufBlock block, const at::Tensor& values, const at::Tensor& blocks,
                      const std::function<void(std::span<float>, std::byte*)>& code) {
  const std::span all(values.mutable_data_ptr<float>(), values.numel());
  auto* bytes = static_cast<std::byte*>(blocks.mutable_data_ptr());
  in_parallel((values.numel() + values_in_turn - 1) / values_in_turn, [&](std::int64_t turn) {
    const std::int64_t first = turn * values_in_turn;
    code(all.subspan(first, std::min(values_in_turn, values.numel() - first)),
         bytes + first / block.values * block.bytes);
  });
}

at::Tensor in_gguf_type(const at::Tensor& values, const std::string& dtype) {
  const std::optional<GgufBlock> block = gguf_block(dtype);
  if (!block) return values.to(plain_dtype(dtype));
  at::Tensor blocks = at::empty({values.numel() / block->values * block->bytes}, at::kByte);
  code_in_parallel(*block, values, blocks,
                   [&](std::span<float> part, std::byte* bytes) { ggml_quantise(dtype, part, bytes); });
  return blocks;
}

at::Tensor from_gguf_type(const at::Tensor& stored, const std::string& dtype) {
  const std::optional<GgufBlock> block = gguf_block(dtype);
  if (!block) return stored.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  at::Tensor values = at::empty({stored.numel() / block->bytes * block->values}, at::kFloat);
  code_in_parallel(*block, values, stored,
                   [&](std::span<float> part, std::byte* bytes) { ggml_dequantise(dtype, bytes, part); });
  return values;
}

// How far the written weights have moved along the update. Rounding that is unrelated to the update averages
// out of this, however coarse it is. What is lost is lost where the base model's weights were round already.
struct KeptUpdate {
  double moved = 0;
  double wanted = 0;

  // It uses up what is written.
  void add(const at::Tensor& base, const at::Tensor& merged, const at::Tensor& written) {
    const at::Tensor update = merged - base;
    moved += written.sub_(base).dot(update).item<double>();
    wanted += update.dot(update).item<double>();
  }

  void warn(const std::string& mix, Channel& channel) const {
    constexpr double tolerated_share = 0.9;
    if (wanted == 0) return channel.warn(nothing_merged_warning);
    if (!(moved < tolerated_share * wanted)) return;
    channel.warn(concat("Part of the update is rounded away: ", mix, " keeps ",
                        std::llround(100 * std::max(moved / wanted, 0.0)),
                        "% of it. Merge again with a --dtype that has more precision, such as ",
                        mix == "fp16" ? "fp32." : "fp16."));
  }
};

class GgufWriter {
 public:
  GgufWriter(const MergeRequest& request, const TextModel& model, const Merge& merge, Channel& channel,
             const GgufLayout& layout)
      : request_(request),
        model_(model),
        merge_(merge),
        channel_(channel),
        layout_(layout),
        file_(request.out) {
    // The last tensor may be padded.
    file_.write_at(layout.size - 1, bytes_of(std::string(1, '\0')));
    write(0, bytes_of(layout.header));
  }

  void add(const GgufTensor& tensor, const std::string& dtype) {
    const std::int64_t rows = tensor.shape.at(0);
    const std::int64_t together = c10::multiply_integers(tensor.shape) / rows * tensor.rows_together;
    const std::int64_t step =
        tensor.exact || !merge_.changes_rows_apart(tensor.source)
            ? rows
            : std::max<std::int64_t>(values_in_slice / together, 1) * tensor.rows_together;
    std::uint64_t offset = layout_.offsets.at(tensor.name);
    for (std::int64_t first = 0; first < rows; first += step) {
      channel_.throw_if_stopping();
      const at::Tensor stored = slice(tensor, dtype, {first, std::min(step, rows - first)});
      write(offset, Bytes(static_cast<const std::byte*>(stored.const_data_ptr()), stored.nbytes()));
      offset += stored.nbytes();
    }
  }

  void commit() {
    channel_.throw_if_stopping();
    // Minutes may have passed.
    require_free_for_gguf(request_);
    file_.commit();
    require_read_back(request_.out, [&] {
      const MappedFile written(request_.out);
      if (written.bytes().size() != layout_.size) return false;
      Hasher hasher;
      for (const auto& [offset, size] : pieces_) {
        hasher.add(written.bytes().subspan(offset, size));
        written.evict(written.bytes().subspan(offset, size));
      }
      return hasher.hex() == hasher_.hex();
    });
  }

  const KeptUpdate& kept() const { return kept_; }

 private:
  at::Tensor slice(const GgufTensor& tensor, const std::string& dtype, RowRange range) {
    Merge::Rows rows;
    if (!tensor.source.empty()) rows = merge_.rows(tensor.source, model_.stored_tensor(tensor.source), range);
    // Each takes its original's place, since a tensor whose rows move is one slice.
    const auto convert = [&](at::Tensor& given) { given = tensor.from_rows(given).contiguous().view(-1); };
    convert(rows.merged);
    require_in_range(tensor.name, rows.merged, dtype);
    at::Tensor stored = in_gguf_type(rows.merged, dtype);
    if (!rows.base.defined()) return stored;
    convert(rows.base);
    kept_.add(rows.base, rows.merged, from_gguf_type(stored, dtype));
    return stored;
  }

  // A block's scales are in fp16.
  void require_in_range(const std::string& name, const at::Tensor& values, const std::string& dtype) const {
    const auto [least, most] = values.aminmax();
    const at::Tensor largest = at::maximum(-least, most);
    if (largest.to(plain_dtype(dtype)).isfinite().item<bool>()) return;
    throw RunError(request_.out.string(), ": was not written: ", name,
                   largest.isfinite().item<bool>()
                       ? " has values beyond the range of fp16. Choose --dtype bf16, or a lower --strength."
                       : " is not finite. Check the model's files, or choose a lower --strength.");
  }

  void write(std::uint64_t offset, Bytes bytes) {
    file_.write_at(offset, bytes);
    hasher_.add(bytes);
    pieces_.emplace_back(offset, bytes.size());
    written_ += std::ssize(bytes);
    constexpr int to_mebibytes = 20;
    channel_.report(ProgressEvent{"writing MiB", written_ >> to_mebibytes,
                                  static_cast<std::int64_t>(layout_.size >> to_mebibytes)});
  }

  const MergeRequest& request_;
  const TextModel& model_;
  const Merge& merge_;
  Channel& channel_;
  const GgufLayout& layout_;
  AtomicFile file_;
  Hasher hasher_;
  std::vector<std::pair<std::uint64_t, std::size_t>> pieces_;  // offset and size, in the order of the hash
  std::int64_t written_ = 0;
  KeptUpdate kept_;
};

}  // namespace

void require_free_for_gguf(const MergeRequest& request) {
  if (!request.replaces || !fs::is_regular_file(request.out))
    require_new_result(request.out, /*folder=*/false);
}

fs::path write_merged_gguf(const MergeRequest& request, const TextModel& model, const Merge& merge,
                           const std::string& system, Channel& channel) {
  // An adapter changes a tied head and the embeddings each on its own, so the two then part.
  const bool parts_head =
      merge.changes(concat(head_module, ".weight")) || merge.changes(concat(embeddings_module, ".weight"));
  GgufDescription description = describe_gguf(model, printable_text(request.out.stem().string()), parts_head);
  for (const std::string& warning : description.warnings) channel.warn(warning);
  const std::string for_ollama =
      modelfile_text(request.out.filename().string(), model, description, system, channel);

  if (!request.dtype) require_ggml();
  const GgufMix mix = request.dtype ? gguf_mix(description.tensors, *request.dtype)
                                    : gguf_mix(description.tensors, request.quantisation);
  description.metadata["general.file_type"] = mix.file_type;
  description.metadata["general.quantization_version"] = std::uint32_t{2};
  const GgufLayout layout = gguf_layout(description.metadata, mix.tensors);
  require_disk_room(request.out, static_cast<std::int64_t>(layout.size));

  GgufWriter writer(request, model, merge, channel, layout);
  for (const GgufTensor& tensor : description.tensors) writer.add(tensor, mix.tensors.at(tensor.name).dtype);
  fs::path path = modelfile_path(request.out, for_ollama);
  AtomicFile modelfile(path);
  modelfile.write_at(0, bytes_of(for_ollama));
  writer.commit();
  modelfile.commit();
  if (!request.adapters.empty()) writer.kept().warn(mix.name, channel);
  return path;
}

}  // namespace halftune
