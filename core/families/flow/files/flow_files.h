#pragma once

#include "families/flow/files/description.h"
#include "formats/language_config.h"
#include "formats/stored_component.h"

// A flow-matching model as it lies on disk: a diffusers folder, or a file for each network. Opening one reads
// only headers. All of these throw InputError.
namespace halftune::flow {

inline constexpr const char* transformer_name = "transformer";
inline constexpr const char* transformer_config_name = "transformer/config.json";
// A network between the text encoder and the transformer, which single files keep with the latter.
inline constexpr const char* conditioner_name = "text_conditioner";

struct StoredTransformer : StoredComponent<TransformerConfig> {
  TensorTable conditioner;
  TensorTable spare;                     // of the modules that are never run
  std::vector<std::string> stray_names;  // that belong to no network
  std::optional<Variant> variant;
};

bool is_of_family(const Description& description, const ModelFiles& files);

// Whether a single file has a tensor with that in its name.
bool mentions(const ModelFiles& files, std::string_view part);

StoredTransformer open_transformer(const FamilySpec& family, const ModelFiles& files);

// By its hub id or its files. The user's word counts too, but never against one that says it is distilled.
std::optional<Variant> variant_of(const FamilySpec& family, const StoredTransformer& transformer,
                                  const ModelChoices& choices, std::vector<std::string>& warnings);

ModelSummary summary_of(const FamilySpec& family, std::optional<Variant> variant);

// A folder's own, or else the family's. It adds to the warnings.
FlowSchedule schedule_of(const Description& description, const ModelFiles& files, Variant variant,
                         std::vector<std::string>& warnings);

// All weight files in the places where a file's text encoder is looked for.
std::set<fs::path> possible_text_encoders(const fs::path& transformer);

// The one that is named, or else the folder's own, or else the one that lies near the file.
StoredComponent<LanguageConfig> open_text_companion(const FamilySpec& family, const ModelFiles& files,
                                                    const fs::path& named,
                                                    const TransformerConfig& transformer);
StoredComponent<VaeConfig> open_vae_companion(const FamilySpec& family, const ModelFiles& files,
                                              const fs::path& named);

}  // namespace halftune::flow
