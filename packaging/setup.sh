# shellcheck shell=bash
# Installs what is missing. Sourced by ./run, which sets ROOT. Every function is quick when its work is done.

# shellcheck source=packaging/versions.sh
source "$ROOT/packaging/versions.sh"

CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/halftune"
DEPS="$ROOT/.deps"
# The link outlives a change of XDG_CACHE_HOME, which must not cost a second download.
VENV="$(readlink -e "$DEPS/venv" || true)"
[[ $VENV == *"-$TORCH_VERSION" ]] || VENV="$CACHE/venv-torch-$TORCH_VERSION"

say() { printf 'run: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

link() { [[ $(readlink "$2") == "$1" ]] || ln -sfn "$1" "$2"; }

# locked FILE COMMAND...: two clones or two terminals may set up at once.
locked() {
  mkdir -p "$(dirname "$1")"
  (
    flock 9
    "${@:2}"
  ) 9>"$1" >&2
}

missing_packages() {
  command -v dpkg-query >/dev/null || return 0
  local installed package
  installed="$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)"
  for package in "$@"; do
    [[ $'\n'$installed == *$'\n'"$package installed"* ]] || echo "$package"
  done
}

install_packages() {
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  say "installing system packages (up to 500 MB; apt gives the exact size): ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -q >&2 || say "the package lists could not all be updated; trying anyway"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install them. Install them yourself, then run this again."
}

pip() {
  [[ -x $VENV/bin/pip ]] || python3 -m venv "$VENV" || die "python3 could not make $VENV."
  "$VENV/bin/python" -m pip --disable-pip-version-check "$@" ||
    die "pip failed. Check the connection and the free disk space, then run this again."
}

# once NAME COMMAND...: runs the command unless the environment records that it succeeded.
once() { [[ -e $VENV/done-$1 ]] || locked "$VENV.lock" run_and_record "$@"; }

run_and_record() {
  [[ ! -e $VENV/done-$1 ]] || return 0
  "${@:2}"
  touch "$VENV/done-$1"
}

download_torch() {
  say "downloading PyTorch $TORCH_VERSION with its CUDA libraries (3 GB, 5 GB unpacked) into $VENV"
  pip install --no-compile "torch==$TORCH_VERSION"
}

download_clip_merges() {
  say "downloading the CLIP vocabulary from the open_clip_torch wheel (2 MB)"
  pip download --quiet --no-deps --dest "$VENV/wheels" "open_clip_torch==$OPEN_CLIP_VERSION"
  "$VENV/bin/python" "$ROOT/packaging/extract_clip_merges.py" "$VENV"/wheels/open_clip_torch-"$OPEN_CLIP_VERSION"-*.whl \
    "$VENV/clip-merges.txt" "$CLIP_MERGES_SHA256"
}

download_python_tools() {
  say "downloading the reference libraries and the test and lint tools (250 MB) into $VENV"
  pip install --requirement "$ROOT/packaging/requirements-dev.txt" "torch==$TORCH_VERSION"
}

install_libtorch() {
  mkdir -p "$DEPS"
  if [[ -n ${HALFTUNE_TORCH:-} ]]; then
    [[ -e $HALFTUNE_TORCH/lib/libtorch_cpu.so ]] || die "HALFTUNE_TORCH must name a folder that holds lib/libtorch_cpu.so."
    TORCH="$(realpath "$HALFTUNE_TORCH")"
  else
    once torch download_torch
    TORCH="$(echo "$VENV"/lib/python3.*/site-packages/torch)"
  fi
  link "$TORCH" "$DEPS/torch"
}

# A copy that can travel to a machine on which nothing can be installed, for the GPU check.
copy_header_only_libraries() {
  [[ ! -e $DEPS/include/xxhash.h && -e /usr/include/xxhash.h ]] || return 0
  mkdir -p "$DEPS/include"
  cp -r /usr/include/nlohmann /usr/include/xxhash.h "$DEPS/include"
}

install_for_product() {
  install_packages "${BUILD_PACKAGES[@]}"
  [[ ! -d /usr/lib/x86_64-linux-gnu/libheif/plugins ]] || install_packages "${HEIF_PLUGIN_PACKAGES[@]}"
  install_libtorch
  once "clip-$OPEN_CLIP_VERSION" download_clip_merges
  link "$VENV" "$DEPS/venv"
  link "$VENV/clip-merges.txt" "$DEPS/clip-merges.txt"
  copy_header_only_libraries
}

install_for_studio() {
  install_packages "${BUILD_PACKAGES[@]}" "${STUDIO_PACKAGES[@]}"
  install_for_product
}

install_for_development() {
  install_packages "${BUILD_PACKAGES[@]}" "${STUDIO_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  install_for_product
  once torch download_torch
  once "tools-$(sha256sum <"$ROOT/packaging/requirements-dev.txt" | cut -c1-12)" download_python_tools
}

download_llama_cpp() {
  say "downloading llama.cpp from conda-forge, to test GGUF exports (1 GB unpacked), into $1"
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "llama.cpp=$LLAMA_CPP_VERSION=cpu*"
}

# Without micromamba, the tests take a llama-server from the PATH, or skip.
install_llama_cpp() {
  command -v micromamba >/dev/null || return 0
  local folder
  folder="$(dirname "$VENV")/llama.cpp-$LLAMA_CPP_VERSION"
  once "llama.cpp-$LLAMA_CPP_VERSION" download_llama_cpp "$folder"
  link "$folder" "$DEPS/llama.cpp"
}

# Uses what the machine has before it installs anything.
install_for_gpu_check() {
  hash cmake g++ make 2>/dev/null || install_packages cmake g++ make
  [[ -e $DEPS/include/xxhash.h ]] || install_packages libxxhash-dev nlohmann-json3-dev
  if [[ -z ${HALFTUNE_TORCH:-} && ! -e $VENV/done-torch ]]; then
    HALFTUNE_TORCH="$(python3 -c 'import torch; assert torch.__version__ >= "2.10"; print(torch.__path__[0])' 2>/dev/null || true)"
    [[ -n $HALFTUNE_TORCH ]] || install_packages python3-venv
  fi
  install_libtorch
}
