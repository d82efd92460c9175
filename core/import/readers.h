#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors.h"
#include "import/draft.h"
#include "import/ledger.h"

// One reader for each kind of source. kohya's kinds are brought to sd-scripts' names and then read alike.
namespace halftune {

inline constexpr std::string_view only_transformer = "Halftune trains only the transformer of such a model.";

// These reach the file system only through `locate` and the request. They throw InputError.
Import import_text(std::string_view text, const ImportRequest& request, const Locate& locate);
Import import_lora(const TensorFile& file, const ImportRequest& request, const Locate& locate);

// The family that has this among those of its names, in any letter case. Null if none has.
const FamilySpec* family_called(std::vector<std::string> FamilySpec::* names, const std::string& name);

void read_ai_toolkit(Draft& draft, const KeyScope& job);

void read_onetrainer(Draft& draft, KeyScope keys);

void read_kohya_gui(Draft& draft, KeyScope keys);
void read_lora_metadata(Draft& draft, const TensorFile& file);

// `keys` are the options of one of sd-scripts' training scripts.
void read_sd_scripts(Draft& draft, KeyScope keys, ConfigKind kind);
// What sd-scripts and musubi-tuner have for flow-matching models.
bool has_musubi_options(const KeyScope& options);
const FamilySpec* kohya_flow_family(const KeyScope& keys);  // null if they name none
// Brings musubi-tuner's options to sd-scripts' names, and refuses those of other models.
void translate_musubi_options(KeyScope& keys);
void translate_musubi_dataset(KeyScope& dataset);
// Needs the datasets.
void read_kohya_flow(Draft& draft, KeyScope& keys, ConfigKind kind);

// Refuses what Halftune does not train.
TaskKind kohya_task(KeyScope& keys, ConfigKind kind);
// The keys of a task other than lora. A text encoder's rate is left as text_encoder_lr. Needs the model.
void read_kohya_task(Draft& draft, KeyScope& keys, ConfigKind kind);
// Textual inversion's stock captions. Needs the datasets.
void take_kohya_templates(Draft& draft, const KeyScope& keys);
// For what both trainers have. `axis` and `whole` may be unset.
void take_dora(Draft& draft, SourceKey key, SourceKey axis, bool of_outputs);
void take_lokr_factor(Draft& draft, SourceKey factor);
void take_adapter_rank(Draft& draft, SourceKey rank, SourceKey whole);

// Expands network_args, and refuses the kinds of adapter that Halftune lacks.
void read_kohya_network(Draft& draft, KeyScope& keys);
// `file` holds general and datasets, if there is a dataset file. `options` are beneath all of its tables.
void read_kohya_datasets(Draft& draft, const KeyScope& file, KeyScope options, ConfigKind kind);
// From VERB_every_n_steps or VERB_every_n_epochs.
void take_kohya_interval(Draft& draft, const KeyScope& keys, const std::string& verb,
                         const std::string& setting);
void read_kohya_samples(Draft& draft, KeyScope& keys, ConfigKind kind);

// sd-scripts takes a training file and a dataset file on its command line, so neither need name the other.

// Besides learning_rate, which any trainer may have.
bool has_kohya_options(const KeyScope& options);
bool is_dataset_file(const KeyScope& keys);
bool is_musubi_dataset_file(const KeyScope& keys);

// The only dataset file beside a training file that names no images. Any other there is named in a warning.
std::optional<fs::path> unnamed_dataset_file(Draft& draft, const KeyScope& options);

// Warns of the training files beside a dataset file.
void name_training_files(Draft& draft);

// What every trainer says about its optimizer, under whatever names.
struct OptimizerKeys {
  SourceKey name;
  KeyScope arguments;  // under the names of the Python optimizers
  SourceKey rate;
  SourceKey text_encoder_rate;
  SourceKey lora_plus;
  bool relative_step_by_default = false;  // of Adafactor
};

// Needs adapter.text_encoder to be settled. Never pairs a rate with an optimizer that it was not meant for.
// Returns whether Halftune has that very optimizer.
bool take_optimizer(Draft& draft, OptimizerKeys keys);

// Adds the keys of a sample to that table, from a line such as "a dog --n blurry --w 512 --s 28".
void add_prompt_line(KeyScope& keys, const std::string& table, std::string_view line);

// Each sample has a prompt, and may have negative_prompt, width, height, seed, diffusion_steps, cfg_scale and
// reference.
void take_samples(Draft& draft, const std::vector<KeyScope>& samples);

void take_sampler(Draft& draft, SourceKey key);

// Trainers whose settings cannot be imported, but share keys such as learning_rate with those that can.

// Both throw InputError, which says whose settings they are.
void refuse_other_trainers(const KeyScope& keys);
void refuse_other_trainers(const std::set<std::string>& names);

// The keys of a text, were it YAML, at any depth.
std::set<std::string> yaml_names(std::string_view text);

}  // namespace halftune
