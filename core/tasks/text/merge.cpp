#include "tasks/text/merge.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <iomanip>

#include "base/bounded_json.h"
#include "tasks/export_recipe.h"
#include "tasks/model_guard.h"
#include "tasks/text/text_model.h"

namespace halftune {
namespace {

// One shard is in memory at a time.
constexpr std::int64_t shard_bytes = std::int64_t{2} << 30;

class Merger {
 public:
  Merger(const MergeRequest& request, Channel& channel)
      : request_(request),
        channel_(channel),
        stored_(read_peft_folder(request.adapters[0].path)),
        model_(request.model, read_model_template(stored_.folder)),
        guard_({&model_.stored.tensors}),
        adapter_(model_.adapter_from(stored_, at::kCPU)) {}

  void write(const fs::path& folder) const {
    write_description(folder);
    const std::vector<std::vector<std::string>> shards = plan_shards();
    nlohmann::json index = {{"metadata", {{"total_size", total_bytes()}}}};
    for (std::int64_t number = 0, done = 0; const std::vector<std::string>&names : shards) {
      const std::string file = shards.size() == 1
                                   ? "model.safetensors"
                                   : concat(std::setfill('0'), "model-", std::setw(5), ++number, "-of-",
                                            std::setw(5), shards.size(), ".safetensors");
      NamedTensors tensors;
      for (const std::string& name : names) {
        channel_.throw_if_stopping();
        channel_.report(ProgressEvent{"merging", ++done, std::ssize(model_.shapes)});
        tensors[name] = merged(name);
        index["weight_map"][name] = file;
      }
      const TensorTable table = stored_view_of(tensors);
      write_safetensors(folder / file, {table, {{"format", "pt"}}});
      verify_written(folder / file, table);
      guard_.verify();
      evict(model_.stored.tensors);
    }
    if (shards.size() > 1) write_json(folder / "model.safetensors.index.json", index);
  }

  std::int64_t total_bytes() const {
    std::int64_t bytes = 0;
    for (const auto& [name, shape] : model_.shapes) bytes += bytes_of_tensor(name);
    return bytes;
  }

 private:
  static void write_json(const fs::path& path, const nlohmann::json& json) {
    write_atomically(path, json.dump(2) + "\n");
  }

  std::int64_t bytes_of_tensor(const std::string& name) const {
    return request_.dtype ? model_.shapes.at(name).numel() * element_bytes(*request_.dtype)
                          : std::ssize(model_.stored.tensors.at(name).bytes);
  }

  std::vector<std::vector<std::string>> plan_shards() const {
    std::vector<std::vector<std::string>> shards;
    for (std::int64_t room = 0; const auto& [name, shape] : model_.shapes) {
      if (bytes_of_tensor(name) > room) {
        shards.emplace_back();
        room = shard_bytes;
      }
      shards.back().push_back(name);
      room -= bytes_of_tensor(name);
    }
    return shards;
  }

  at::Tensor merged(const std::string& name) const {
    at::Tensor tensor = view_of(model_.stored.tensors.at(name));
    const at::ScalarType dtype = request_.dtype ? dtype_of(*request_.dtype) : tensor.scalar_type();
    const LoraModule* module = adapter_.find(name.substr(0, name.rfind('.')));
    if (module != nullptr && name.ends_with(".weight")) {
      tensor = at::addmm(tensor.to(at::kFloat), module->up, module->down, 1,
                         module->scale() * request_.adapters[0].strength);
    }
    tensor = tensor.to(dtype).contiguous();
    if (!tensor.isfinite().all().item<bool>()) {
      throw RunError("The merged ", name,
                     " is not finite. Choose --dtype bf16 or fp32, or a lower --strength.");
    }
    return tensor;
  }

  // The configuration, the tokenizer and the template.
  void write_description(const fs::path& folder) const {
    const fs::path& source = model_.stored.folder;
    std::vector<std::string> names(tokenizer_file_names.begin(), tokenizer_file_names.end());
    names.insert(names.end(), {"generation_config.json", "LICENSE", "LICENSE.txt", "NOTICE"});
    for (const std::string& name : names) {
      if (fs::is_regular_file(source / name)) write_atomically(folder / name, read_file(source / name));
    }
    nlohmann::json config = read_json(source / "config.json");
    if (request_.dtype) {
      const auto spelling =
          spelled("float16", "bfloat16", "float32").at(static_cast<std::size_t>(*request_.dtype));
      config["torch_dtype"] = spelling;
      if (config.contains("dtype")) config["dtype"] = spelling;
    }
    write_json(folder / "config.json", config);
    if (const auto chat_template = model_.other_template()) write_template(*chat_template, folder);
    if (const auto end_of_turn = model_.foreign_end_of_turn()) {
      std::set<std::int64_t> stops = model_.stop_ids();
      stops.insert(*end_of_turn);
      nlohmann::json generation = json_if_present(folder / "generation_config.json");
      generation["eos_token_id"] = stops;
      write_json(folder / "generation_config.json", generation);
    }
  }

  // Programs differ in where they look for it.
  static void write_template(const std::string& source, const fs::path& folder) {
    write_atomically(folder / chat_template_name, source);
    fs::remove(folder / "chat_template.json");
    nlohmann::json tokenizer = json_if_present(folder / "tokenizer_config.json");
    tokenizer["chat_template"] = source;
    write_json(folder / "tokenizer_config.json", tokenizer);
  }

  const MergeRequest& request_;
  Channel& channel_;
  PeftAdapter stored_;
  TextModel model_;
  ModelGuard guard_;
  Adapter adapter_;
};

}  // namespace

void merge_text_model(const MergeRequest& request, Channel& channel) {
  const c10::NoGradGuard no_grad;
  if (fs::exists(request.out) && !(fs::is_directory(request.out) && fs::is_empty(request.out))) {
    throw InputError(request.out.string(), ": already exists. Name a new folder for the merged model.");
  }
  require_writable_folder(request.out);
  const Merger merger(request, channel);
  if (const std::int64_t room = free_bytes(request.out); merger.total_bytes() > room) {
    throw RunError(request.out.string(), ": the merged model needs ", readable_bytes(merger.total_bytes()),
                   ", and ", readable_bytes(room), " are free. Free some space, or choose another disk.");
  }
  write_folder_atomically(request.out, [&](const fs::path& folder) { merger.write(folder); });
}

}  // namespace halftune
