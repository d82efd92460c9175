# shellcheck shell=bash
# Finds Apache Arrow's C++ libraries, and fetches their makers' wheel into LibTorch's environment. Sourced after
# libtorch.sh by ./run and by the installed commands, which set ARROW_VERSION first.

holds_arrow() { [[ -e $1/libparquet.so.${ARROW_VERSION%%.*}00 ]]; }

find_fetched_arrow() {
  local found=("$VENV"/lib/python3.*/site-packages/pyarrow)
  ARROW="${found[0]}"
  [[ -e $VENV/done-arrow ]] && holds_arrow "$ARROW"
}

# Sets ARROW to the fetched folder, or else to one in the environment of a LibTorch that HALFTUNE_TORCH names.
find_arrow() {
  if find_fetched_arrow; then return 0; fi
  ARROW="${TORCH%/*}/pyarrow"
  [[ -n ${HALFTUNE_TORCH:-} ]] && holds_arrow "$ARROW"
}

download_arrow() {
  say "downloading Apache Arrow $ARROW_VERSION, which reads Parquet and compressed datasets (50 MB), into $VENV"
  pip install --no-compile --no-deps "pyarrow==$ARROW_VERSION"
}

fetch_arrow() {
  if find_fetched_arrow; then return 0; fi
  rm -f "$VENV/done-arrow"
  once arrow download_arrow
  find_fetched_arrow || die "$VENV has lost its Arrow. Remove that folder, then run this again."
}
