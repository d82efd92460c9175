#include <unistd.h>

#include <cstdint>
#include <string>

#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "hub/hub_models.h"

namespace halftune {

void download_with_progress(const ModelSettings& settings) {
  const bool interactive = ::isatty(STDERR_FILENO) == 1;
  std::string logged;
  download_models(settings, [&](const ProgressEvent& event) {
    const std::string line =
        printable(event.activity) + (event.total <= 1 ? "..." : concat(" ", event.done, "/", event.total));
    // A log gets a line for each tenth. A terminal gets one line, which whatever comes next writes over.
    const std::string stage = concat(event.activity, event.total <= 1 ? 0 : event.done * 10 / event.total);
    if (interactive) {
      write_to(Stream::errors, line + (event.done == event.total ? "\x1b[K\n" : "\x1b[K\r"));
    } else if (stage != logged) {
      write_to(Stream::errors, line + "\n");
    }
    logged = stage;
  });
}

}  // namespace halftune
