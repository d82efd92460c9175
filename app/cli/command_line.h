#pragma once

#include "run/engine.h"

namespace halftune {

// Parses the arguments and runs the command. Returns the exit status.
int run_command_line(const Engine& engine, int argc, char** argv);

}  // namespace halftune
