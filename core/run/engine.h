#pragma once

#include <optional>

#include "base/error.h"
#include "families/family.h"
#include "project/project.h"
#include "run/captioning.h"
#include "run/channel.h"
#include "run/chat.h"

namespace halftune {

struct CheckedImage {
  fs::path path;
  std::string caption;
  std::int64_t bucket_width = 0;
  std::int64_t bucket_height = 0;
  std::int64_t tokens = 0;
  std::int64_t repeats = 1;
  bool held_out = false;
  bool prior = false;  // a regularization image
  fs::path control;    // empty: none, or Canny edges
  fs::path reference;  // empty: none
  bool rotated = false, cropped = false, masked = false;
};

// A message's own words, as a range of a text's bytes.
struct CheckedMessage {
  std::string role;
  std::size_t begin = 0, end = 0;
};

// An example as a language model will see it.
struct CheckedText {
  fs::path path;
  std::int64_t line = 0;
  std::string text;
  std::vector<std::pair<std::size_t, std::size_t>> trained;  // ranges of its bytes
  std::int64_t tokens = 0;
  std::int64_t trained_tokens = 0;
  std::string prompt;  // to try the model with
  std::int64_t repeats = 1;
  bool held_out = false;
  std::optional<std::string> system;  // unset: it is no conversation
  // Of a preference pair: what stands in place of the text from its first trained byte on. The counts of
  // tokens are then those of both texts.
  std::optional<std::string> rejected;
  std::vector<CheckedMessage> messages, rejected_messages;  // of a conversation
};

// Bytes that a run from the beginning adds, and what each disk has free.
struct DiskNeed {
  std::int64_t output = 0;
  std::int64_t output_free = 0;
  std::int64_t cache = 0;  // were it empty
  std::int64_t cache_free = 0;
};

// The forecast of a run's memory, in bytes: of tensors on an accelerator, or resident on the CPU.
struct MemoryReport {
  std::int64_t peak = 0;
  // Of each phase; 0 for one that the run lacks. One that is left out for want of room is not in the peak.
  std::int64_t caching = 0;
  std::int64_t training = 0;
  std::int64_t preview = 0;
  bool previews_fit = true;
  bool scores_previews = false;  // the settings allow it, and there is room
  bool replays = false;          // the fast path has room to replay steps as graphs
  std::int64_t limit = 0;
  std::string limit_origin;
  std::int64_t blocks = 0;
  std::int64_t recomputed = 0;
  std::int64_t offloaded = 0;
  bool sharded = false;
  std::string plan;     // what was chosen and why
  std::string problem;  // set if the run would be refused
  std::vector<std::string> warnings;
};

inline void require_fit(const MemoryReport& memory) {
  if (!memory.problem.empty()) throw InputError(memory.problem);
}

struct PlannedPrecision {
  std::string module;
  Precision storage = Precision::fp32;
  Precision compute = Precision::fp32;
  std::string reason;
  Quantisation quantisation = Quantisation::none;  // of its blocks' matrices; the storage is that of the rest

  std::string storage_name() const {
    return quantisation == Quantisation::none ? name_of(storage) : name_of(quantisation);
  }
};

// Everything that can be known before step 1. Of a model that has yet to be downloaded, it holds only a
// warning.
struct CheckReport {
  ModelSummary model;
  std::vector<CheckedImage> images;
  std::vector<CheckedText> texts;
  std::int64_t sequence_length = 0;
  std::vector<PlannedPrecision> precision;
  std::string device;
  std::int64_t device_bytes = 0;  // its memory in all
  bool recompute = false;
  std::int64_t steps = 0;
  std::int64_t steps_per_epoch = 0;
  // These two are of whatever trains.
  std::int64_t adapter_modules = 0;
  std::int64_t adapter_parameters = 0;
  DiskNeed disk;
  MemoryReport memory;
  std::vector<std::string> warnings;

  bool awaits_download() const { return images.empty() && texts.empty(); }
};

// This process among those that train one run together.
struct RankInfo {
  std::int64_t rank = 0;
  std::int64_t size = 1;
  // On this machine.
  std::int64_t local_rank = 0;
  std::int64_t local_size = 1;
  // Where they meet: a file on one machine, or else the address that a launcher gave.
  fs::path meeting_file;
  std::string host;
  std::uint16_t port = 0;
  bool launcher_serves = false;  // torchrun's agent already listens there
};

struct TrainRequest {
  Project project;
  bool resume = false;
  std::optional<std::int64_t> stop_after;
  RankInfo place;
};

// A language model answers with a PreviewEvent.
struct SampleRequest {
  ModelSettings model;
  fs::path adapter;  // optional
  double strength = 1;
  std::string prompt;
  PreviewSettings preview;  // its schedule and prompts are unused
  std::string device = "auto";
  Fast fast = Fast::automatic;
  PrecisionSettings precision;
  fs::path out;        // optional for a language model
  std::string system;  // the system prompt of a chat
  // The rest is optional, and for images.
  fs::path embedding;
  std::string token;  // that stands for it; empty: the one that it was trained with, or its file's name
  fs::path controlnet;
  fs::path control;
  bool canny = false;  // the control is an image whose edges are to be used
  double control_strength = 1;
  std::vector<fs::path> references;  // the images that an edit starts from
};

struct ExportRequest {
  Project project;
  std::optional<std::int64_t> step;  // unset: the newest checkpoint
  fs::path out;                      // empty: in the output folder
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

struct MergedAdapter {
  fs::path path;
  double strength = 1;
};

enum class GgufQuantisation { q4_k_m, q5_k_m, q6_k, q8_0 };
constexpr auto spellings(GgufQuantisation) { return spelled("q4_k_m", "q5_k_m", "q6_k", "q8_0"); }

struct MergeRequest {
  ModelSettings model;
  std::vector<MergedAdapter> adapters;
  std::optional<Precision> dtype;  // unset: the model's own, or in a GGUF file the quantisation
  fs::path out;
  // For a GGUF file.
  GgufQuantisation quantisation = GgufQuantisation::q4_k_m;
  std::optional<std::string> system;  // unset: the one that the adapters were trained with
  bool replaces = false;              // the user has agreed to lose the file that is there

  bool writes_gguf() const { return ascii_lower(out.extension().string()) == ".gguf"; }
};

// All that a front end may ask of the training core, which keeps LibTorch out of the front ends.
// Calls block, and throw InputError or RunError, or Interrupted once asked to stop.
class Engine {
 public:
  virtual ~Engine() = default;

  // Quick, and never throws. By the model, or by the data if the model cannot be found.
  virtual Medium medium(const Settings& settings) const = 0;
  // From the model's own headers, whatever it lacks. Null if they cannot be read. Relatives may stand for
  // each other.
  virtual const FamilySpec* family(const ModelSettings& model) const = 0;
  // That which the data calls for, if none is asked for.
  virtual TaskKind usual_task(const Settings& /*settings*/) const { return TaskKind::lora; }
  // A companion that is missing or wrong is no error here, but a problem of that part.
  virtual ModelSummary describe(const ModelSettings& model) const = 0;
  virtual CheckReport check(const Project& project, const std::stop_token& stop) const = 0;
  virtual FinishedEvent train(const TrainRequest& request, Channel& channel) const = 0;
  virtual void sample(const SampleRequest& request, Channel& channel) const = 0;
  // Images whose requests differ only in their model, adapter, embedding, ControlNet, strengths and `out`.
  // The model is loaded as seldom as that allows. `written` gets each one's index, in order.
  virtual void sample_each(const std::vector<SampleRequest>& requests, Channel& channel,
                           const std::function<void(std::size_t)>& written) const = 0;
  // Loads a language model, and holds it for as long as `talk` runs. The request's prompt is unused. No run
  // starts meanwhile.
  virtual void chat(const SampleRequest& request, Channel& channel,
                    const std::function<void(Chat&)>& talk) const = 0;
  // The usual one for that device and family comes first. The family may be null.
  virtual std::vector<CaptionerChoice> captioners(const std::string& device,
                                                  const FamilySpec* family) const = 0;
  // Downloads the model if need be, and writes no file. `take` gets each image once, in any order.
  virtual void caption(const CaptionRequest& request, Channel& channel, const TakeCaption& take) const = 0;
  // These three are about the model of run/likeness.h. The first is quick, and never throws.
  virtual bool has_likeness_model() const = 0;
  virtual void download_likeness_model(const std::function<void(ProgressEvent)>& report,
                                       const std::stop_token& stop) const = 0;
  // Pairs of indices, for near_duplicates. None without the model. An image takes a CPU about a fifth of a
  // second, once.
  virtual std::vector<std::pair<std::size_t, std::size_t>> look_alikes(const std::vector<fs::path>& images,
                                                                       const std::stop_token& stop) const = 0;
  virtual fs::path export_adapter(const ExportRequest& request) const = 0;
  // Returns the path of the Modelfile that goes with a GGUF file. Empty for any other result.
  virtual fs::path merge(const MergeRequest& request, Channel& channel) const = 0;
};

}  // namespace halftune
