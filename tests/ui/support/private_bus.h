#pragma once

#include <QProcess>

#include "tests/support/test_files.h"

namespace halftune {

// A D-Bus daemon that stands in for the system's and the session's, so that no test reaches a real desktop.
class PrivateBus {
 public:
  PrivateBus() {
    const std::string address = "unix:path=" + (folder_ / "socket").string();
    const fs::path config = folder_.write("bus.conf", "<busconfig><listen>" + address + R"(</listen>
        <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
        </busconfig>)");
    daemon_.start("dbus-daemon", {"--nofork", "--print-address", "--config-file", config.c_str()});
    if (!daemon_.waitForReadyRead()) throw std::runtime_error("dbus-daemon did not start.");
    qputenv("DBUS_SESSION_BUS_ADDRESS", address.c_str());
    qputenv("DBUS_SYSTEM_BUS_ADDRESS", address.c_str());
  }

  ~PrivateBus() {
    daemon_.terminate();
    daemon_.waitForFinished();
  }

 private:
  ScratchFolder folder_;
  QProcess daemon_;
};

}  // namespace halftune
