#pragma once

#include "adapters/kind.h"
#include "formats/peft_folder.h"

// Reading the adapters of any trainer.
namespace halftune {

// One layer's part of a file.
struct StoredModule {
  TensorTable tensors;  // by the kinds' names for them
  double alpha = 0;     // 0: not stated
  bool is_table = false;
};

using StoredModules = std::map<std::string, StoredModule>;  // by the file's names for the layers

// Returns the layer's name, or nothing if no kind has such a key. Throws InputError.
std::optional<std::string> take_tensor(const std::string& key, const StoredTensor& tensor,
                                       StoredModules& modules);

// Whether an export holds that tensor in fp32, whatever its dtype.
bool is_exact_key(const std::string& key);

// Over views of the file. The options know the layer by that name. Throws InputError unless it is whole.
AdapterModule read_module(const std::string& name, const StoredModule& stored, const PeftOptions& options,
                          const Metadata& metadata);

// Some trainers pack textual inversion embeddings into a LoRA file. read_adapter_file passes over them.
bool bundles_embeddings(const fs::path& path);

// The layers of an image model that an adapter may change.
struct AdaptableModel {
  std::string title;
  std::map<std::string, Shape> shapes;  // of their weights. A path is a component and a path inside it
  std::function<std::vector<LoraName>(const std::string& path)> names;  // all that trainers write for one
  std::function<at::Tensor(const std::string& path)> weight;            // in fp32, or on the meta device
  std::function<std::string(const TensorTable& file)> remedy;           // for a file that does not fit
};

// Reads a kohya, LyCORIS, diffusers or PEFT adapter. Modules on fused layers are split. Throws InputError
// unless every tensor finds its layer, and fits it.
AdapterModules read_adapter_file(const fs::path& path, const AdaptableModel& model);

}  // namespace halftune
