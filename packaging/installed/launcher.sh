#!/bin/bash
# Installed as bin/halftune and bin/halftune-studio: starts the program of that name with the user's LibTorch.
set -euo pipefail

SELF="$(realpath "${BASH_SOURCE[0]}")"
PREFIX="${SELF%/*/*}"
PROGRAM="$PREFIX/libexec/halftune/${SELF##*/}"
TORCH_VERSION="$(<"$PREFIX/share/halftune-resources/libtorch-version")"
# shellcheck source=packaging/libtorch.sh
source "$PREFIX/share/halftune-resources/libtorch.sh"
ARROW_VERSION="$(<"$PREFIX/share/halftune-resources/arrow-version")"
# shellcheck source=packaging/arrow.sh
source "$PREFIX/share/halftune-resources/arrow.sh"

# A studio that was started from the desktop has no terminal. Without Qt, only a notification is left.
die() {
  say "$@"
  if [[ $PROGRAM == *-studio && ! -t 2 && -n ${DISPLAY:-}${WAYLAND_DISPLAY:-} ]]; then
    "${PROGRAM%/*}/halftune-notice" "$*" || notify-send Halftune "$*" || true
  fi 2>/dev/null
  exit 1
}

fetch_command() {
  local name=halftune-fetch-libtorch
  if [[ $(command -v $name) -ef $PREFIX/bin/$name ]]; then echo $name; else printf %q "$PREFIX/bin/$name"; fi
}

# The loader would name only the first, and no remedy.
require_system_libraries() {
  local missing=() library found
  while read -r library _ found; do
    [[ $found != "not found" || ${missing[*]} == *"$library"* ]] || missing+=("$library")
  done < <(LD_TRACE_LOADED_OBJECTS=1 "$PROGRAM" 2>/dev/null)
  ((${#missing[@]} > 0)) || return 0
  local packages="$PREFIX/share/doc/halftune/system-packages.txt" remedy="Install the packages that hold them."
  [[ ! -e $packages ]] || remedy="Install the packages that are listed in $packages"
  die "These libraries are missing: ${missing[*]}. $remedy"
}

find_libtorch ||
  die "Halftune needs LibTorch $TORCH_VERSION, which has not been fetched yet." \
    "Run this once in a terminal, without sudo (it downloads 3 GB):"$'\n\n'"  $(fetch_command)"
require_matching_libtorch

export HALFTUNE_TORCH="$TORCH" HALFTUNE_OUTER_LIBRARY_PATH="${LD_LIBRARY_PATH:-}"
export LD_LIBRARY_PATH="$TORCH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# Only a dataset that needs Arrow asks for it.
if find_arrow; then LD_LIBRARY_PATH+=":$ARROW"; fi
require_system_libraries
exec "$PROGRAM" "$@"
