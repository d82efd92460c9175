#include <fcntl.h>
#include <unistd.h>

#include "app/cli/command_line.h"
#include "app/cli/commands.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "base/process.h"
#include "engine/engine.h"

namespace {

int run_reporting_errors(int argc, char** argv) {
  try {
    return halftune::run_command_line(*halftune::make_engine(), argc, argv);
  } catch (const halftune::InputError& error) {
    halftune::print_error(error.what());
    return halftune::exit_bad_input;
  } catch (const std::exception& error) {
    halftune::print_error(error.what());
    return halftune::exit_failed;
  }
}

}  // namespace

int main(int argc, char** argv) {
  halftune::survive_failed_writes();
  // A file that took the number of a closed stream would get the console's text written into it.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
  if (const auto status = halftune::serve_kernel_trial({argv, argv + argc})) halftune::exit_at_once(*status);
  halftune::exit_at_once(halftune::finish_output(run_reporting_errors(argc, argv)));
}
