#pragma once

#include "app/cli/commands.h"

// The commands under `halftune queue`.
namespace halftune {

int queue_add_command(const ProjectArguments& project, const std::optional<std::string>& sweep);
int queue_list_command(bool json);
int queue_run_command();
int queue_remove_command(std::int64_t id);
int queue_retry_command(std::int64_t id);
int queue_stop_command();

}  // namespace halftune
