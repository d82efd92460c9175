#include "power/keep_awake.h"

#include <gio/gio.h>
#include <gio/gunixfdlist.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>

#include "base/process.h"

namespace halftune {
namespace {

constexpr const char* inhibiting_program = "Halftune";
constexpr const char* inhibiting_reason = "Training is under way";

// Each has a method named Inhibit. logind answers with a descriptor and holds until that is closed. The
// others hold until the caller leaves the bus, so a kill releases them all.
struct Inhibitor {
  GBusType bus;
  const char* service;
  const char* object;
  const char* interface;
  GVariant* (*arguments)();
};

// GNOME suspends an idle machine despite logind's lock before systemd 257, so the session is asked too.
constexpr std::array inhibitors = {
    Inhibitor{
        G_BUS_TYPE_SYSTEM, "org.freedesktop.login1", "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
        [] { return g_variant_new("(ssss)", "sleep", inhibiting_program, inhibiting_reason, "block"); }},
    // GNOME and Cinnamon. The flag is for suspending alone, so the screen still blanks and locks.
    Inhibitor{G_BUS_TYPE_SESSION, "org.gnome.SessionManager", "/org/gnome/SessionManager",
              "org.gnome.SessionManager",
              [] {
                constexpr guint32 no_window = 0, suspend = 4;
                return g_variant_new("(susu)", inhibiting_program, no_window, inhibiting_reason, suspend);
              }},
    // KDE and Xfce
    Inhibitor{G_BUS_TYPE_SESSION, "org.freedesktop.PowerManagement",
              "/org/freedesktop/PowerManagement/Inhibit", "org.freedesktop.PowerManagement.Inhibit",
              [] { return g_variant_new("(ss)", inhibiting_program, inhibiting_reason); }}};

// Left to itself, GIO would launch a session bus on a display that has none, as over ssh -X.
std::string bus_address(GBusType bus) {
  if (bus == G_BUS_TYPE_SESSION && environment_variable("DBUS_SESSION_BUS_ADDRESS").empty()) {
    g_autofree const gchar* folder = g_dbus_address_escape_value(g_get_user_runtime_dir());
    return std::string("unix:path=") + folder + "/bus";
  }
  g_autofree const gchar* address = g_dbus_address_get_for_bus_sync(bus, nullptr, nullptr);
  return address == nullptr ? "" : address;
}

// Returns whether the service agreed, once `hold` has returned.
bool inhibit(const Inhibitor& inhibitor, const std::string& address, const std::function<void()>& hold) {
  constexpr auto as_client = static_cast<GDBusConnectionFlags>(  // NOLINT(*EnumCastOutOfRange): they are bits
      G_DBUS_CONNECTION_FLAGS_AUTHENTICATION_CLIENT | G_DBUS_CONNECTION_FLAGS_MESSAGE_BUS_CONNECTION);
  constexpr int default_timeout = -1;
  g_autoptr(GDBusConnection) connection =
      g_dbus_connection_new_for_address_sync(address.c_str(), as_client, nullptr, nullptr, nullptr);
  if (connection == nullptr) return false;
  g_autoptr(GUnixFDList) descriptors = nullptr;
  g_autoptr(GVariant) reply = g_dbus_connection_call_with_unix_fd_list_sync(
      connection, inhibitor.service, inhibitor.object, inhibitor.interface, "Inhibit", inhibitor.arguments(),
      nullptr, G_DBUS_CALL_FLAGS_NO_AUTO_START, default_timeout, nullptr, &descriptors, nullptr, nullptr);
  if (reply != nullptr) hold();
  g_dbus_connection_close_sync(connection, nullptr, nullptr);
  return reply != nullptr;
}

}  // namespace

struct KeepAwake::State {
  void hold() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return released; });
  }

  void note_refusal() {
    const std::scoped_lock lock(mutex);
    if (++refusals == inhibitors.size() && !released && refused) refused();
  }

  std::function<void()> refused;
  std::mutex mutex;
  std::condition_variable changed;
  bool released = false;
  std::size_t refusals = 0;
};

KeepAwake::KeepAwake(std::function<void()> refused) : state_(std::make_shared<State>()) {
  state_->refused = std::move(refused);
  for (const Inhibitor& inhibitor : inhibitors) {
    try {
      // Never joined, since a service may not answer.
      std::thread([state = state_, &inhibitor, address = bus_address(inhibitor.bus)] {
        if (!inhibit(inhibitor, address, [&] { state->hold(); })) state->note_refusal();
      }).detach();
    } catch (const std::system_error&) {
      state_->note_refusal();
    }
  }
}

KeepAwake::~KeepAwake() {
  const std::scoped_lock lock(state_->mutex);
  state_->released = true;
  state_->changed.notify_all();
}

}  // namespace halftune
