#include <sys/eventfd.h>

#include <QApplication>
#include <QDir>
#include <QSocketNotifier>
#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "base/process.h"
#include "engine/engine.h"
#include "hub/hub_models.h"
#include "ui/common/text.h"
#include "ui/state/pages.h"
#include "ui/window/main_window.h"

namespace halftune {
namespace {

constexpr const char* usage =
    "Usage: halftune-studio [PROJECT]\n       halftune-studio --demo [--text] [DIR]\n";

int termination_descriptor = -1;

// Logging out or Ctrl+C saves the run. Only a second Ctrl+C ends it at once: SIGTERM often comes twice.
void save_on_termination(MainWindow& window) {
  termination_descriptor = ::eventfd(0, EFD_CLOEXEC);
  catch_stop_signals([](int number) {
    if (number == SIGINT) std::signal(SIGINT, SIG_DFL);
    ::eventfd_write(termination_descriptor, 1);
  });
  auto* notifier = new QSocketNotifier(termination_descriptor, QSocketNotifier::Read, &window);
  QObject::connect(notifier, &QSocketNotifier::activated, &window, [notifier, &window] {
    notifier->setEnabled(false);
    window.save_and_close();
  });
}

// The loader has read the launcher's path. A viewer or file manager that the studio opens must not get
// LibTorch's libgomp from it.
void restore_library_path() {
  const char* outer = std::getenv("HALFTUNE_OUTER_LIBRARY_PATH");
  if (outer != nullptr) ::setenv("LD_LIBRARY_PATH", outer, /*replace=*/1);
}

int run_studio(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool demo = std::erase(arguments, "--demo") > 0;
  const bool text = demo && std::erase(arguments, "--text") > 0;
  if (arguments.size() > 1 || (!arguments.empty() && arguments[0].starts_with('-'))) {
    const bool asked = arguments[0] == "--help" || arguments[0] == "-h";
    (asked ? std::cout : std::cerr) << usage;
    return asked ? 0 : 2;
  }
  if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                          qEnvironmentVariableIsEmpty)) {
    std::cerr << "halftune-studio: there is no display. halftune --help lists what works without one.\n";
    return 1;
  }
  const fs::path path = arguments.empty() ? fs::path() : fs::absolute(arguments[0]);

  restore_library_path();
  const std::unique_ptr<Engine> engine = make_engine();
  const QApplication application(argc, argv);
  // Qt takes on the user's locale, in which C functions would read and write 0,5.
  std::setlocale(LC_NUMERIC, "C");
  // File dialogs start there.
  QDir::setCurrent(QDir::homePath());
  Studio studio(*engine, download_models, this_machine);
  MainWindow window(studio);
  save_on_termination(window);
  window.show();
  if (demo) {
    studio.open_demo(text ? Medium::text : Medium::images, path);
  } else if (!path.empty()) {
    open_and_show_project(studio, path);
  }
  return QApplication::exec();
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) {
  halftune::survive_failed_writes();
  try {
    return halftune::run_studio(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "halftune-studio: " << error.what() << '\n';
    return 1;
  }
}
