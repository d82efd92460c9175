#pragma once

#include "base/rounding.h"
#include "families/family.h"
#include "families/flow/files/names.h"
#include "formats/config_ledger.h"
#include "formats/flow_schedule.h"
#include "formats/model_config.h"

// All that tells one family of flow-matching transformers from another, apart from its arithmetic.
namespace halftune::flow {

struct BlockSizes {
  std::int64_t width = 0;
  std::int64_t head_width = 0;
  std::int64_t hidden_width = 0;  // of the feed-forward network
  std::int64_t key_width = 0;     // of all key heads. 0: as many as the queries
};

// Each family uses the part that it needs.
struct TransformerConfig {
  BlockSizes block;
  std::vector<std::int64_t> depths;  // of each list of blocks
  std::int64_t text_width = 0;       // of one of the text encoder's states
  std::int64_t time_features = 256;
  std::int64_t time_width = 0;
  bool reads_next_timestep = false;

  // Of the blocks that prepare the text, where they differ.
  BlockSizes text_block;
  std::vector<std::int64_t> text_depths;
  std::int64_t vocabulary = 0;

  // No tensor shows these. A configuration may state them.
  std::vector<std::int64_t> rope_axes;
  double rope_theta = 10000;
  std::vector<double> rope_scales;
  double epsilon = 1e-6;
  std::vector<std::int64_t> taps;  // of the text encoder: so many blocks' output. Below 0: from the end
};

// Reads a transformer's sizes from its tensors. Throws InputError, with no path in it.
class Measurer {
 public:
  explicit Measurer(const TensorTable& tensors) : tensors_(tensors) {}

  std::int64_t rows(const std::string& layer) const { return size(layer + ".weight", 0); }
  std::int64_t columns(const std::string& layer) const { return size(layer + ".weight", 1); }
  std::int64_t depth(const std::string& list) const;
  bool has(const std::string& module) const { return has_prefix(tensors_, module + "."); }

 private:
  std::int64_t size(const std::string& tensor, std::size_t axis) const;

  const TensorTable& tensors_;
};

// The usual file of a text encoder or a VAE, for a file that holds only the transformer.
struct Companion {
  std::string title;
  std::string hub_id;              // of the file itself
  std::vector<std::string> names;  // of its files, less the precision: only lower-case letters and digits
};

struct TextEncoderNeed {
  Companion file;
  bool has_vision = false;
  bool final_norm = false;
  std::int64_t blocks = 36;

  double rope_theta() const { return has_vision ? 5e6 : 1e6; }
};

// The text encoder reads before + the prompt + after.
struct PromptTemplate {
  std::string before;
  std::string after;
  std::string dropped;        // comes first, and its states are left out
  std::int64_t longest = 0;   // in tokens that are kept. 0: no limit
  bool keeps_ending = false;  // of a prompt that is cut
  std::string when_empty;
  std::int64_t pad_multiple = 1;             // the encoder also gives the states of pads
  std::optional<std::int64_t> pad_position;  // unset: they count on

  std::int64_t padded(std::int64_t length) const {
    const std::int64_t whole = rounded_up(length, pad_multiple);
    return longest > 0 ? std::clamp(longest, length, whole) : whole;
  }
};

// What other programs know it by.
struct ForeignNames {
  std::string architecture;  // these two are modelspec's
  std::string implementation;
  std::string kohya_version;
  std::string kohya_module;
  std::string mapped_prefix = "transformer.";  // after which ComfyUI takes diffusers' paths
  bool trains_split = false;  // its LoRAs usually have those paths, and not the fused native ones
};

struct Description {
  std::string diffusers_class;
  KnownKeys known_keys;
  std::vector<std::string> marks;  // tensors that together show the family, by diffusers' names
  NameRules names;
  ForeignNames foreign;
  std::string native_prefix;       // that the makers' files have
  std::vector<std::string> spare;  // modules that Halftune never runs

  TransformerConfig standard;  // the real model's
  void (*measure)(const Measurer& shapes, TransformerConfig& config) = nullptr;
  // Says what a model with the family's marks is, if it cannot be trained. Optional.
  std::string (*unsupported)(const ModelFiles& files) = nullptr;
  std::int64_t patch = 1;  // latents along a token's side

  TextEncoderNeed text_encoder;
  PromptTemplate prompt;
  Companion vae;
  VaeKind vae_kind = VaeKind::kl;

  FlowSchedule base_schedule;
  FlowSchedule distilled_schedule;
  // Unset where the files do not say. The index is a folder's model_index.json, and otherwise empty.
  std::optional<Variant> (*variant)(const nlohmann::json& index, const Measurer& shapes) = nullptr;
  std::map<std::string, Variant> hub_ids;  // of diffusers folders
};

// Completes the spec with what all these families share.
FamilySpec spec_of(FamilySpec spec, Description description);

}  // namespace halftune::flow
