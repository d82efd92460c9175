#include "import/folder_places.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <system_error>
#include <utility>

#include "base/files.h"

namespace halftune {
namespace {

struct FolderClaim {
  fs::path named;
  FolderPlace place;
  std::pair<std::size_t, std::size_t> strength;
  bool is_certain = false;  // the whole named path leads there, so that two spellings may share it
};

// The last name first, and no more of them than any real path has.
std::vector<fs::path> last_names(const fs::path& path) {
  constexpr std::size_t most_names = 64;
  std::vector<fs::path> names;
  for (const fs::path& name : path.relative_path()) {
    if (name != "." && name != "..") names.push_back(name);
  }
  std::ranges::reverse(names);
  names.resize(std::min(names.size(), most_names));
  return names;
}

std::size_t shared_last_names(const fs::path& one, const fs::path& other) {
  const std::vector<fs::path> names = last_names(one);
  const std::vector<fs::path> others = last_names(other);
  return static_cast<std::size_t>(std::ranges::mismatch(names, others).in1 - names.begin());
}

// The longest tail of a named path is the strongest. The chosen folder's own names break a tie.
std::vector<FolderClaim> claims_by_tail(const std::vector<NamedFolder>& folders, const fs::path& chosen) {
  std::vector<FolderClaim> claims;
  for (const NamedFolder& folder : folders) {
    fs::path tail;
    std::size_t length = 0;
    for (const fs::path& name : last_names(folder.named)) {
      tail = length++ == 0 ? name : name / tail;
      const fs::path path = chosen / tail;
      std::error_code unknown;
      if (!fs::is_directory(path, unknown)) continue;
      claims.push_back({folder.named, {path}, {length, shared_last_names(path, folder.named)}});
    }
  }
  return claims;
}

std::vector<FolderClaim> claims_on_chosen(const std::vector<NamedFolder>& folders, const fs::path& chosen) {
  const NamedFolder& first = folders.front();
  const bool are_several =
      std::ranges::any_of(folders, [&](const NamedFolder& folder) { return folder.named != first.named; });
  const std::vector<FolderClaim> inside =
      are_several ? claims_by_tail(folders, chosen) : std::vector<FolderClaim>();
  if (inside.empty()) {
    const auto same = std::ranges::find(folders, chosen, &NamedFolder::found);
    if (same != folders.end()) return {{same->named, {chosen}}};
    return {{first.named, {chosen, shared_last_names(chosen, first.named) == 0}}};
  }
  std::vector<FolderClaim> claims = inside;
  // It may itself be one of them, with the others in it.
  for (const NamedFolder& folder : folders) {
    const std::size_t shared = shared_last_names(chosen, folder.named);
    const bool holds_another = std::ranges::any_of(inside, [&](const FolderClaim& claim) {
      return lies_inside(claim.named, folder.named) &&
             chosen / claim.named.lexically_relative(folder.named) == claim.place.path;
    });
    if (shared > 0 || holds_another) claims.push_back({folder.named, {chosen}, {0, shared}});
  }
  return claims;
}

std::vector<FolderClaim> claims_on_found(const std::vector<NamedFolder>& folders) {
  std::vector<FolderClaim> claims;
  for (const auto& [named, found] : folders) {
    if (found.empty()) continue;
    const std::size_t shared = shared_last_names(found, named);
    const bool is_certain = shared == last_names(named).size();
    claims.push_back({named, {found}, {is_certain ? 1U : 0U, shared}, is_certain});
  }
  return claims;
}

}  // namespace

std::map<fs::path, FolderPlace> place_folders(const std::vector<NamedFolder>& folders,
                                              const fs::path& chosen) {
  std::map<fs::path, FolderPlace> places;
  std::set<fs::path> given;
  std::set<fs::path> shareable;
  const auto grant = [&](std::vector<FolderClaim> claims) {
    std::ranges::stable_sort(claims, std::greater(), &FolderClaim::strength);
    for (const FolderClaim& claim : claims) {
      const fs::path& path = claim.place.path;
      const bool is_free = !given.contains(path) || (claim.is_certain && shareable.contains(path));
      if (!is_free || !places.emplace(claim.named, claim.place).second) continue;
      given.insert(path);
      if (claim.is_certain) shareable.insert(path);
    }
  };
  if (!chosen.empty()) grant(claims_on_chosen(folders, chosen));
  grant(claims_on_found(folders));
  return places;
}

}  // namespace halftune
