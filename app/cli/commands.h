#pragma once

#include "import/import.h"
#include "run/engine.h"
#include "run/new_project.h"

// One function for each command. They throw InputError or RunError, or return the exit status.
namespace halftune {

constexpr int exit_done = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;

struct ProjectArguments {
  fs::path path;
  std::vector<std::string> overrides;

  Project load() const { return load_project(path, overrides); }
};

struct TrainArguments {
  ProjectArguments project;
  bool resume = false;
  std::optional<std::int64_t> stop_after;
  bool json = false;
  std::optional<std::int64_t> processes;
  // Given only to the processes that the first starts.
  std::int64_t rank = 0;
  fs::path meeting_file;
  // Given only by the queue's runner. The job's own settings are then trained, and not the project file's.
  std::int64_t job = 0;
};

struct SampleArguments {
  SampleRequest request;
  // Those given that apply to only one kind of model.
  std::vector<std::string> image_flags;
  std::vector<std::string> text_flags;
};

struct ChatArguments {
  SampleRequest request;
  bool json = false;
};

struct ExportArguments {
  ProjectArguments project;
  std::optional<std::int64_t> step;
  std::optional<ExportFormat> format;
  fs::path out;
};

struct ImportArguments {
  ImportRequest request;
  fs::path folder;  // empty: a new one, named after the config
  bool json = false;
};

// Of --out. Throws InputError.
void require_extension(const fs::path& out, const std::string& extension);

// For a command without a project: adds to a refusal that names a key of [model] which flag stands for it.
InputError with_flag_names(const InputError& error);

template <typename Work>
auto naming_flags(const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw with_flag_names(error);
  }
}

int init_command(const Engine& engine, const NewProject& request);
int import_command(const ImportArguments& arguments);
int check_command(const Engine& engine, const ProjectArguments& arguments, std::int64_t processes, bool json);
int train_command(const Engine& engine, const TrainArguments& arguments);
int sample_command(const Engine& engine, SampleArguments arguments);
int chat_command(const Engine& engine, ChatArguments arguments);
int merge_command(const Engine& engine, MergeRequest request);
int export_command(const Engine& engine, const ExportArguments& arguments);
int inspect_command(const Engine& engine, const fs::path& path, bool json);

// The project's path is the folder to copy the demo to, and may be empty. `example` names another of
// its projects than the usual one.
int demo_command(const Engine& engine, TrainArguments arguments, Medium medium, const std::string& example);

constexpr int most_local_processes = 64;

// From the arguments, or else from the variables that torchrun sets. Throws InputError.
RankInfo rank_info(const TrainArguments& arguments);

// Whether this process is the first of a process group, and has yet to start the others.
inline bool must_start_others(const RankInfo& place) {
  return place.size > 1 && place.meeting_file.empty() && place.host.empty();
}

// The commands under `halftune queue`.

int queue_add_command(const ProjectArguments& project, const std::vector<std::string>& sweeps);
int queue_list_command(bool json);
int queue_run_command();
int queue_remove_command(std::int64_t id);
int queue_retry_command(std::int64_t id);
int queue_stop_command();

// The commands under `halftune runs`.

struct RunArguments {
  std::int64_t id = 0;
  bool json = false;
};

int runs_list_command(const std::string& search, bool json);
int runs_show_command(const RunArguments& arguments, const fs::path& csv);
int runs_compare_command(const std::vector<std::int64_t>& ids, bool json);
int runs_note_command(std::int64_t id, const std::string& note);
int runs_resume_command(const Engine& engine, const RunArguments& arguments);
int runs_rerun_command(const Engine& engine, const RunArguments& arguments);

}  // namespace halftune
