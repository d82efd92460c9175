#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>

#include "run/events.h"

namespace halftune {

nlohmann::ordered_json event_json(Event event);

// The inverse. Unset for an event that this release does not know; a missing field takes its default.
// Throws nlohmann's exceptions for a field of the wrong type.
std::optional<Event> event_from_json(const nlohmann::ordered_json& json);

}  // namespace halftune
