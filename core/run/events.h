#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/choices.h"
#include "base/host_memory.h"

// What a run tells the world: plain values that cross threads and serialise to one JSON object each.
namespace halftune {

// Tensors that share a module and a description, read from the live tensors.
struct ModuleState {
  std::string module;
  std::string storage;
  std::string compute;
  std::string gradient;  // empty: they hold none
  std::string device;
  bool trainable = false;
  std::int64_t parameters = 0;
  std::int64_t bytes = 0;
};

// Work that is not a training step, such as encoding images.
struct ProgressEvent {
  std::string activity;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

struct StartedEvent {
  std::int64_t step = 0;  // already done: above 0 on a resume
  std::int64_t steps = 0;
  std::string device;
  std::int64_t threads = 0;
  bool recompute = false;
  std::vector<ModuleState> modules;
  std::vector<std::string> layers;  // that train
  std::string model_fingerprint;
  std::string data_fingerprint;
  std::string libtorch;  // its version
  std::int64_t processes = 1;
  std::int64_t first_processes = 1;  // that the run began with, which multiply the size of its steps
  std::string memory_plan;           // what was chosen and why, as a sentence
  std::int64_t forecast_bytes = 0;   // of the peak; 0: none was made
  // The run's identity. Its checkpoints hold it, so it outlives stops and moves, and a copy of its folder has
  // it too. A run that release 0.1.0 began gets one at its first resume. Empty only in that release's events.
  std::string run_id;
  // On a resume, output.dir as the checkpoint has it: where the run lay when it last started. Not in the
  // JSON.
  std::string earlier_folder;
  std::string model_defaults;        // as model_defaults_text gives them. Not in the JSON.
  std::int64_t steps_per_epoch = 0;  // 0 only in release 0.1.0's events
};

// The model block by block, read once the first gradients have arrived.
struct BlocksEvent {
  std::vector<ModuleState> blocks;
};

struct ExampleLoss {
  double timestep = 0;
  double loss = 0;  // before any weighting
};

// Means over some preference pairs. A reward is beta times the log of how much likelier a reply is than under
// the reference.
struct Preference {
  double margin = 0;    // of the chosen reply's reward over the rejected one's
  double win_rate = 0;  // the share of the pairs whose margin is above 0
  double chosen_reward = 0;
  double rejected_reward = 0;
};

struct StepEvent {
  std::int64_t step = 0;
  double loss = 0;
  double scale = 1;  // after this step's adjustment
  bool skipped = false;
  double seconds = 0;
  double gradient_norm = 0;  // before clipping
  double learning_rate = 0;
  MemoryUse memory;
  std::vector<ExampleLoss> examples;
  std::int64_t tokens = 0;  // that a language model read in this step
  std::optional<Preference> preference;
};

struct StepSeconds {
  double inputs = 0;
  double forward = 0;
  double backward = 0;
  double update = 0;
};

// A close look at one step. The lists are norms, in the order of StartedEvent::layers.
struct InspectionEvent {
  std::int64_t step = 0;
  std::vector<double> gradient;  // before clipping
  std::vector<double> update;
  StepSeconds seconds;
};

// A preview beside the training images. Likeness is a cosine: about 0 for unrelated images, and 1 for equal
// ones.
struct PreviewScore {
  double likeness = 0;
  std::string nearest;  // the training image that it copies, or else the most alike
  double nearest_likeness = 0;
  bool copy = false;
};

struct PreviewEvent {
  std::int64_t step = 0;
  std::string path;  // an image, or a text file that holds the three below
  std::string prompt;
  // What a language model wrote with the adapter, and without.
  std::optional<std::string> text;
  std::optional<std::string> base_text;
  std::optional<PreviewScore> score;
};

struct CheckpointEvent {
  std::int64_t step = 0;
  std::string path;
  std::string exported;
  bool interim = false;  // made by the clock: it has no export, and gives way to later ones
};

// The loss on the held-out examples, with fixed noise.
struct ValidationEvent {
  std::int64_t step = 0;
  double loss = 0;
  std::int64_t best_step = 0;            // so far; 0: none yet
  std::optional<double> perplexity;      // of a language model
  std::optional<Preference> preference;  // in its place, for preference pairs
};

// The saved step that looks best.
struct Suggestion {
  std::int64_t step = 0;  // 0: an earlier suggestion no longer holds
  std::string exported;
  std::string reason;  // these two are sentences
  std::string trust;

  bool operator==(const Suggestion&) const = default;
};

// Whenever the suggestion changes.
struct SuggestionEvent {
  Suggestion suggestion;
};

struct SourceLoss {
  std::string path;
  std::int64_t looks = 0;
  double loss = 0;
  double relative = 1;      // to that of the typical source at the same timesteps
  bool stands_out = false;  // is higher than chance explains
};

// The recent loss of each image that was trained on.
struct SourceLossesEvent {
  std::int64_t step = 0;
  std::vector<SourceLoss> sources;
};

// Modules went to fp32, and the run went back to the state after `step`. Later steps come again.
struct RescueEvent {
  std::int64_t step = 0;
  std::string module;  // the first that overflowed
  std::vector<std::string> moved;
};

// Memory ran out. The work is done again under a thriftier plan, which holds from then on.
struct MemoryPlanEvent {
  std::int64_t step = 0;    // already done
  std::string activity;     // that ran out, such as "step 12"
  std::string memory_plan;  // what is done from now on, as a sentence

  std::string in_words() const { return "Out of memory in " + activity + ". " + memory_plan; }
};

struct PauseEvent {
  bool paused = false;
  // Set if the run has paused by itself, because it cannot save or cannot finish an update. It keeps trying,
  // and goes on once it can.
  std::string problem;
};

struct WarningEvent {
  std::string message;
};

enum class Outcome { completed, stopped, failed };
constexpr auto spellings(Outcome) { return spelled("completed", "stopped", "failed"); }

// The loss on a few of the run's own examples, without what it trained and with it.
struct TrialLosses {
  double plain = 0;
  double tuned = 0;
  bool sound = false;
};

struct FinishedEvent {
  Outcome status = Outcome::completed;
  std::int64_t step = 0;
  std::string exported;  // empty: none
  std::string error;
  bool bad_input = false;
  // The step with the lowest validation loss, and its export.
  std::int64_t best_step = 0;  // 0: no validation
  std::string best_exported;
  std::optional<Suggestion> suggestion;
  std::optional<TrialLosses> trial;  // of a run that has completed
};

using Event = std::variant<ProgressEvent, StartedEvent, BlocksEvent, StepEvent, InspectionEvent, PreviewEvent,
                           CheckpointEvent, ValidationEvent, SuggestionEvent, SourceLossesEvent, RescueEvent,
                           MemoryPlanEvent, PauseEvent, WarningEvent, FinishedEvent>;

enum class Command { pause, resume, stop, save, preview };

}  // namespace halftune
