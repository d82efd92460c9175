#pragma once

#include <variant>

#include "export/export_recipe.h"
#include "export/writing.h"
#include "families/family.h"
#include "families/image_model.h"
#include "formats/language_model.h"
#include "parts/language_model.h"

// Models as they lie on disk, opened and checked. Opening one reads only headers.
namespace halftune {

struct ModelComponent {
  std::string name;
  ComponentKind kind = ComponentKind::denoiser;
  fs::path origin;  // for messages
  const TensorTable* tensors = nullptr;
  std::string options;      // all else that shapes an encoder's output, for the keys of the cache
  std::string token_table;  // the tensor that a text encoder looks its tokens up in
};

struct ModelWriting {
  ExportFormat format = ExportFormat::single_file;  // or diffusers
  Metadata metadata;
  std::string remedy = overflow_remedy;
  bool tuned = false;  // whatever was guessed of the model, it has now been trained so
};

class StoredImageModel {
 public:
  StoredImageModel() = default;
  StoredImageModel(const StoredImageModel&) = delete;
  StoredImageModel& operator=(const StoredImageModel&) = delete;
  virtual ~StoredImageModel() = default;

  virtual const ImageModel& networks() const = 0;
  virtual TokenIds tokenize(std::string_view text) const = 0;

  // Whether only its first `longest_text` tokens are read.
  virtual bool is_cut(std::string_view /*text*/) const { return false; }

  // Whether no pass reads the tensor of that full path, as with a text encoder's skipped block.
  virtual bool is_unread(const std::string& /*path*/) const { return false; }

  // What other programs' LoRA files call a module. Halftune writes the first that the adapter's kind allows.
  virtual std::vector<LoraName> lora_names(const std::string& module) const = 0;
  // What a file of that task's result says of its base model.
  virtual Metadata metadata(TaskKind task) const = 0;

  // Whether that layout takes the component's weights from write(), and so can hold changes to them.
  virtual bool writes(const ModelComponent& /*component*/, ExportFormat /*format*/) const { return true; }
  // Writes the whole model in either layout, from the tensors of plan_model. Throws RunError, or InputError
  // if the folder or the layout cannot take the model.
  virtual void write(const fs::path& out, const PlannedTensors& tensors,
                     const ModelWriting& writing) const = 0;
  // At most.
  virtual std::int64_t written_bytes(const PlannedTensors& tensors, ExportFormat format) const = 0;
  // Throws InputError if a diffusers folder could not be written there.
  virtual void require_free_folder(const fs::path& out) const = 0;
  // Whatever other programs need beside a single file of this model.
  virtual void write_companions(const fs::path& /*file*/) const {}

  const FamilySpec& family() const { return family_named(summary.family); }
  // Of one that it runs, or of a spare one, by the layer's full path.
  const StoredTensor& layer_weight(const std::string& layer) const;
  Shape layer_shape(const std::string& layer) const;

  fs::path path;  // as the user named it
  ModelSummary summary;
  std::int64_t longest_text = 0;
  std::vector<ModelComponent> components;  // in the order of the spec's
  std::vector<std::string> unused;         // tensors that belong to no component or layer
  TensorTable
      spare;  // by full path: Halftune never runs them, but LoRAs may change them, and a merge keeps them
  std::vector<std::string> warnings;
  NamedTensors
      shapes;  // of the tensors that it runs with, by full path. The caller of open() fills these in.
};

// What a stored model also implements if its family has ControlNets. They are the component "controlnet".
class ControlNetHost {
 public:
  virtual ~ControlNetHost() = default;

  // Returns the file's warnings. Throws InputError unless it is a whole ControlNet for this model.
  virtual std::vector<std::string> review_controlnet(const fs::path& file) const = 0;
  // It steers every prediction from now on.
  virtual void attach_controlnet(const fs::path& file, double strength) = 0;
  // With no file, a new one that changes nothing yet.
  virtual Adapter first_controlnet(const fs::path& file, std::uint64_t seed, at::Device device) const = 0;
  // For diffusers.
  virtual nlohmann::json controlnet_config(const Adapter& adapter) const = 0;
  // The weight that starts at zero, and through which the control comes in.
  virtual at::Tensor control_gate(const Adapter& adapter) const = 0;
};

struct OpenLanguageModel {
  StoredLanguageModel stored;
  LoadLanguageModel load = nullptr;
};

struct OpenRequest {
  const FamilySpec& family;
  const ModelFiles& files;
  const ModelSettings& settings;  // with local paths
  fs::path name;                  // for messages and metadata
  // Whether a run began on the model, were it read as so summarised. Unset if no run has begun.
  std::function<bool(const ModelSummary&, const std::vector<ModelComponent>&)> is_of_run;
};

using OpenModel = std::variant<std::unique_ptr<StoredImageModel>, OpenLanguageModel>;

// By the open() of the family's folder. Throws InputError.
OpenModel open_with_family(const OpenRequest& request);

// The stored tensors that no layer asked for, with the prefix that the used ones' names have. Throws
// InputError for one inside a layer or a block that is used, since that was made to be run with it.
std::vector<std::string> unused_tensors(const fs::path& origin, const TensorTable& stored,
                                        const NamedTensors& used, const std::string& prefix = "");

// None if there are no names.
std::vector<std::string> unused_tensor_warnings(const fs::path& origin,
                                                const std::vector<std::string>& names);

// Fine-tuning and merging change whole tensors, so a fingerprint needs only the start of each.
inline constexpr std::size_t fingerprinted_bytes = 4096;

}  // namespace halftune
