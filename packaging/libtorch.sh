# shellcheck shell=bash
# Finds LibTorch, and fetches it into a Python environment in the user's cache. Sourced by ./run and by the installed
# commands, which set TORCH_VERSION first. Each step may be interrupted and run again.

VENV="${XDG_CACHE_HOME:-${HOME:-}/.cache}/halftune/venv-torch-$TORCH_VERSION"

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# locked FILE COMMAND...: two clones or two terminals may set up at once.
locked() {
  mkdir -p "$(dirname "$1")"
  (
    flock 9
    "${@:2}"
  ) 9>"$1" >&2
}

# once NAME COMMAND...: runs the command unless the environment records that it succeeded.
once() { [[ -e $VENV/done-$1 ]] || locked "$VENV.lock" run_and_record "$@"; }

run_and_record() {
  [[ ! -e $VENV/done-$1 ]] || return 0
  "${@:2}"
  mkdir -p "$VENV"
  touch "$VENV/done-$1"
}

make_environment() {
  if [[ -x $VENV/bin/pip ]] && "$VENV/bin/python" -m pip --version &>/dev/null; then return 0; fi
  [[ ! -e $VENV/done-torch ]] || die "the Python in $VENV no longer runs. Remove that folder, then run this again."
  python3 -m venv --clear "$VENV" ||
    die "python3 could not make $VENV. Install python3-venv and check the free disk space, then run this again."
}

# pip takes any package that has a dist-info folder as installed, but writes INSTALLER only after its last file.
forget_half_installed_wheels() {
  local record
  for record in "$VENV"/lib/python3.*/site-packages/*.dist-info; do
    [[ -e $record/INSTALLER ]] || rm -rf "$record"
  done
}

pip() {
  make_environment
  forget_half_installed_wheels
  # /tmp may be too small for the wheels, and what an interrupted pip left there would stay.
  local scratch="$VENV/scratch"
  rm -rf "$scratch"
  mkdir "$scratch"
  TMPDIR="$scratch" "$VENV/bin/python" -m pip --disable-pip-version-check "$@" ||
    die "pip failed. Check the connection and the free disk space, then run this again."
  rm -rf "$scratch"
}

# A line for each GPU, such as "550.54.14, 8.6": the driver's release and the compute capability.
list_gpus() {
  PATH="$PATH:/usr/lib/wsl/lib" nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true
}

# runs_on BUILD GPUS: whether that build of PyTorch runs on all of them.
runs_on() {
  local -A needs=([cu130]="580 75 999" [cu128]="525 75 999" [cu126]="525 50 90")
  local oldest_driver oldest_gpu newest_gpu line
  read -r oldest_driver oldest_gpu newest_gpu <<<"${needs[$1]}"
  while read -r line; do
    [[ $line =~ ^([0-9]+)[0-9.]*,\ ([0-9]+)\.([0-9])$ ]] || continue
    local driver="${BASH_REMATCH[1]}" gpu="${BASH_REMATCH[2]}${BASH_REMATCH[3]}"
    ((driver >= oldest_driver && gpu >= oldest_gpu && gpu <= newest_gpu)) || return 1
  done <<<"$2"
}

# The environment starts with the build that PyPI has.
installed_build() { cat "$VENV/torch-build" 2>/dev/null || echo cu130; }

# The installed build if it runs here or none does, so that nothing is downloaded in vain.
wanted_build() {
  local gpus build
  gpus="$(list_gpus)"
  for build in "$(installed_build)" cu130 cu126 cu128; do
    if runs_on "$build" "$gpus"; then echo "$build" && return 0; fi
  done
  installed_build
}

download_torch() {
  local build wheel=("torch==$TORCH_VERSION")
  build="$(wanted_build)"
  [[ $build == cu130 ]] || wheel=("torch==$TORCH_VERSION+$build" --index-url "https://download.pytorch.org/whl/$build")
  # Two builds' CUDA libraries share their files' names.
  [[ $build == "$(installed_build)" ]] || wheel+=(--force-reinstall)
  say "downloading PyTorch $TORCH_VERSION with its libraries for CUDA ${build:2:2}.${build:4} (3 GB, 5 GB unpacked) into $VENV"
  pip install --no-compile "${wheel[@]}"
  echo "$build" >"$VENV/torch-build"
}

holds_libtorch() { [[ -e $1/lib/libtorch_cpu.so ]]; }

# Sets TORCH to the folder that HALFTUNE_TORCH names, or else to the fetched one. Fails if none has been fetched.
find_libtorch() {
  if [[ -n ${HALFTUNE_TORCH:-} ]]; then
    holds_libtorch "$HALFTUNE_TORCH" ||
      die "HALFTUNE_TORCH must name a folder that holds lib/libtorch_cpu.so, and $HALFTUNE_TORCH does not."
    TORCH="$(realpath "$HALFTUNE_TORCH")"
  else
    local found=("$VENV"/lib/python3.*/site-packages/torch)
    TORCH="${found[0]}"
    [[ -e $VENV/done-torch ]] && holds_libtorch "$TORCH"
  fi
}

fetch_libtorch() {
  if [[ -z ${HALFTUNE_TORCH:-} && $(wanted_build) != "$(installed_build)" ]]; then rm -f "$VENV/done-torch"; fi
  find_libtorch || once torch download_torch
  find_libtorch || die "$VENV has lost its LibTorch. Remove that folder, then run this again."
}

# For programs that are already built: LibTorch has no stable ABI. One without headers is taken on trust.
require_matching_libtorch() {
  [[ $TORCH != *[:\;]* ]] || die "The loader cannot use $TORCH, which has a colon or semicolon in it. Move it."
  [[ -d $TORCH/include ]] || return 0
  local release
  release="$(sed -n 's/^#define TORCH_VERSION_M[A-Z]* \([0-9]*\)$/\1/p' "$TORCH/include/torch/headeronly/version.h" 2>/dev/null || true)"
  [[ ${release/$'\n'/.} == "${TORCH_VERSION%.*}" ]] ||
    die "This Halftune was built for LibTorch ${TORCH_VERSION%.*}, and $TORCH is another release." \
      "Unset HALFTUNE_TORCH, or build Halftune with it."
}
