#!/bin/bash
# Installed as bin/halftune-fetch-libtorch.
set -euo pipefail
shopt -s inherit_errexit

SELF="$(realpath "${BASH_SOURCE[0]}")"
PREFIX="${SELF%/*/*}"
TORCH_VERSION="$(<"$PREFIX/share/halftune-resources/libtorch-version")"
# shellcheck source=packaging/libtorch.sh
source "$PREFIX/share/halftune-resources/libtorch.sh"
ARROW_VERSION="$(<"$PREFIX/share/halftune-resources/arrow-version")"
# shellcheck source=packaging/arrow.sh
source "$PREFIX/share/halftune-resources/arrow.sh"

if (($# > 0)); then
  usage="Usage: halftune-fetch-libtorch

Downloads LibTorch $TORCH_VERSION with pip (3 GB, 5 GB unpacked), and Apache Arrow (50 MB), into
$VENV.
Run it as the user who will train. If it is interrupted, run it again.
LibTorch is not downloaded if HALFTUNE_TORCH names a folder that holds that release."
  [[ $1 == --help || $1 == -h ]] || { echo "$usage" >&2 && exit 2; }
  echo "$usage"
  exit 0
fi

fetch_libtorch
require_matching_libtorch
find_arrow || fetch_arrow
say "LibTorch is ready in $TORCH"
