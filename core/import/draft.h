#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "families/family.h"
#include "import/ledger.h"
#include "import/subfolders.h"

namespace halftune {

// Where a path that a config names is on this machine, if anywhere.
using Locate = std::function<std::optional<fs::path>(const std::string& named)>;

// The settings as a reader fills them in. Each call records what became of the key.
class Draft {
 public:
  Draft(ImportRequest request, Locate locate);

  // False for a setting of another task, for a value that the setting refuses, and for a second value of a
  // setting that has one already.
  bool set(SourceKey key, const std::string& setting, const SettingValue& value, std::size_t dataset = 0);
  // The key's own value, if it has one.
  bool copy(SourceKey key, const std::string& setting, std::size_t dataset = 0);
  // By a table from the source's names, in lower case, to ours.
  bool translate(SourceKey key, const std::string& setting, const TextTable& names);
  void copy_path(SourceKey key, const std::string& setting, std::size_t dataset = 0);
  std::optional<fs::path> find(SourceKey key) const;

  // `claimed` is the family that the source says it is for, if any.
  void take_model(SourceKey key, const FamilySpec* claimed);
  // A path or an id, for model.vae and its like.
  void take_model_part(SourceKey key, const std::string& setting);
  // The text encoder and VAE of a whole model, for a transformer that comes from elsewhere.
  void take_companions(SourceKey whole_model);
  const FamilySpec* family() const { return family_; }  // null if it is not known
  bool is_flow() const { return family_ != nullptr ? family_->flow != nullptr : for_flow; }
  bool is_sdxl() const { return family_ != nullptr && family_->name == "sdxl"; }

  // Either key may be unset.
  void take_timesteps(SourceKey lowest_key, double lowest, SourceKey limit_key, double limit);
  void take_timestep_sampling(SourceKey key, TimestepSampling sampling);
  // For a source's request to quantise the model, or to offload it.
  void take_quantisation(SourceKey key, BasePrecision base, bool exact);
  void take_offloading(SourceKey key);
  // To the nearest size that the model takes.
  double usable_side(double side) const;

  // Returns the new dataset's number. The key may be unset.
  std::size_t add_dataset(SourceKey folder);
  void mark_subset(const Subset& subset) { source_.subsets.push_back(subset); }
  // Keeps its images out of a subset that lies around it.
  void leave_out_folder(SourceKey folder);
  // From one or two sides. The first one taken is train.resolution.
  void take_resolution(SourceKey key, const std::vector<double>& sides, std::size_t dataset);
  void take_repeats(SourceKey key, std::size_t dataset);
  void take_masks_beside_images(SourceKey key);

  // These become steps in finish(), if the images can be counted.
  void set_in_epochs(SourceKey key, const std::string& setting);
  void set_warmup_share(SourceKey key, double share);

  const fs::path& config() const { return request_.config; }
  void warn(std::string text) { warnings_.push_back(std::move(text)); }

  Import finish(ConfigKind kind);

  Ledger ledger;
  Settings settings;
  bool for_flow = false;  // the source is for a flow-matching model, even if it does not say which

 private:
  struct InSteps {
    SourceKey key;
    std::string setting;
    double epochs = 0;
    double share_of_run = 0;
  };

  fs::path unfound_path(SourceKey key) const;
  NamedFolder named_folder(SourceKey key) const;
  void open_model(const fs::path& path);
  void settle_folders();
  std::optional<double> steps_per_epoch() const;
  void convert_to_steps();

  ImportRequest request_;
  Locate locate_;
  const FamilySpec* family_ = nullptr;
  std::optional<Prediction> prediction_;  // that the model states
  bool variant_known_ = false;            // from the model
  std::map<std::string, SettingValue> taken_;
  std::vector<SourceKey> folders_;  // one for each dataset
  SourceFolders source_;
  bool folders_found_ = true;
  bool masks_beside_ = false;
  std::vector<InSteps> in_steps_;
  std::vector<MissingPath> missing_;
  std::vector<std::string> warnings_;
};

}  // namespace halftune
