#pragma once

#include "app/cli/commands.h"

// The commands under `halftune runs`.
namespace halftune {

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
