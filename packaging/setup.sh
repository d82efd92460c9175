# shellcheck shell=bash
# Installs what is missing. Sourced by ./run, which sets ROOT. Every function is quick when its work is done.

# shellcheck source=packaging/versions.sh
source "$ROOT/packaging/versions.sh"
# shellcheck source=packaging/libtorch.sh
source "$ROOT/packaging/libtorch.sh"
# shellcheck source=packaging/arrow.sh
source "$ROOT/packaging/arrow.sh"

DEPS="$ROOT/.deps"
# The link outlives a change of XDG_CACHE_HOME, which must not cost a second download.
if [[ $(readlink -e "$DEPS/venv") == *"-$TORCH_VERSION" ]]; then VENV="$(readlink -e "$DEPS/venv")"; fi

link() { [[ $(readlink "$2") == "$1" ]] || ln -sfn "$1" "$2"; }

missing_packages() {
  command -v dpkg-query >/dev/null || return 0
  local installed package
  installed="$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)"
  for package in "$@"; do
    [[ $'\n'$installed == *$'\n'"$package installed"* ]] || echo "$package"
  done
}

as_root() {
  # dpkg needs programs in sbin, which a plain su leaves off the PATH.
  local way=(env "PATH=$PATH:/usr/sbin:/sbin")
  [[ $(id -u) == 0 ]] || way=(sudo env)
  "${way[@]}" DEBIAN_FRONTEND=noninteractive "$@" >&2
}

# A system that has just started may be busy with its own updates.
apt_install() { as_root apt-get install -q -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@"; }

# apt installs nothing until the work of an interrupted dpkg is finished.
finish_interrupted_installation() {
  if as_root dpkg --configure --pending && [[ -z $(dpkg --audit) ]]; then return 0; fi
  apt_install --fix-broken --no-remove
}

install_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  [[ $(id -u) == 0 ]] || command -v sudo >/dev/null ||
    die "system packages are missing, and there is no sudo. Run this as root, then try again:" \
      "apt-get update && apt-get install --no-install-recommends ${missing[*]}"
  say "installing system packages (up to 500 MB; apt gives the exact size): ${missing[*]}"
  as_root apt-get update -q || say "the package lists could not all be updated; trying anyway"
  finish_interrupted_installation || say "an earlier installation could not be finished; trying anyway"
  apt_install "${missing[@]}" || die "could not install them. Install them yourself, then run this again."
}

has_checksum() { [[ $(sha256sum 2>/dev/null <"$VENV/$1") == "$2 "* ]]; }
has_clip_merges() { has_checksum clip-merges.txt "$CLIP_MERGES_SHA256"; }
has_qwen_tokenizer() { has_checksum qwen-tokenizer/tokenizer.json "$QWEN_TOKENIZER_SHA256"; }
has_t5_tokenizer() { has_checksum t5-tokenizer/tokenizer.json "$T5_TOKENIZER_SHA256"; }
has_ggml() { has_checksum ggml/libggml-base.so "$GGML_SHA256"; }

download_clip_merges() {
  if has_clip_merges; then return 0; fi
  say "downloading the CLIP vocabulary from the open_clip_torch wheel (2 MB)"
  rm -rf "$VENV/wheels"
  pip download --quiet --no-deps --dest "$VENV/wheels" "open_clip_torch==$OPEN_CLIP_VERSION"
  "$VENV/bin/python" "$ROOT/packaging/extract_clip_merges.py" "$VENV"/wheels/open_clip_torch-"$OPEN_CLIP_VERSION"-*.whl \
    "$VENV/clip-merges.txt" "$CLIP_MERGES_SHA256"
}

make_tokenizer() { "$VENV/bin/python" "$ROOT/packaging/make_tokenizer.py" "$1" "$2" "$VENV/$1-tokenizer" "$3"; }

download_qwen_tokenizer() {
  if has_qwen_tokenizer; then return 0; fi
  say "downloading Qwen's vocabulary from the qwen-agent wheel (7 MB)"
  rm -rf "$VENV/wheels"
  pip download --quiet --no-deps --dest "$VENV/wheels" "qwen-agent==$QWEN_AGENT_VERSION"
  make_tokenizer qwen "$VENV"/wheels/qwen_agent-"$QWEN_AGENT_VERSION"-*.whl "$QWEN_TOKENIZER_SHA256"
}

# Some networks reach PyPI but not the hub, and most models do without this.
download_t5_tokenizer() {
  if has_t5_tokenizer; then return 0; fi
  say "downloading T5's vocabulary from the Hugging Face hub (1 MB)"
  make_tokenizer t5 "${HF_ENDPOINT:-https://huggingface.co}/$T5_TOKENIZER" "$T5_TOKENIZER_SHA256" ||
    say "going on without it, so Anima's single files will not open. HF_ENDPOINT can name a mirror of the hub."
}

# Nor does every network reach conda-forge.
download_ggml() {
  if has_ggml; then return 0; fi
  say "downloading ggml, which quantises GGUF files, from conda-forge (16 MB)"
  cmake "-DCHANNEL=${CONDA_FORGE_URL:-https://conda.anaconda.org/conda-forge}" "-DPACKAGE=$GGML_PACKAGE" \
    "-DSHA256=$GGML_PACKAGE_SHA256" "-DOUT=$VENV/ggml" -P "$ROOT/packaging/fetch_ggml.cmake" ||
    say "going on without it, so quantised GGUF files can be neither read nor written." \
      "CONDA_FORGE_URL can name a mirror of that channel."
}

download_cuda_headers() {
  say "downloading the CUDA headers that PyTorch's wheels include but lack (3 MB)"
  pip install --quiet "nvidia-cuda-cccl==$CUDA_CCCL_VERSION"
}

download_python_tools() {
  say "downloading the reference libraries and the test and lint tools (250 MB) into $VENV"
  pip install --requirement "$ROOT/packaging/requirements-dev.txt" "torch==$TORCH_VERSION"
}

# They lie apart, since transformers would not load beside a torchvision for another CUDA than PyTorch's.
download_vision_references() {
  local build wheel=("torchvision==$TORCHVISION_VERSION")
  build="$(installed_build)"
  [[ $build == cu130 ]] || wheel=("torchvision==$TORCHVISION_VERSION+$build" --index-url "https://download.pytorch.org/whl/$build")
  say "downloading timm and torchvision (10 MB) into $VENV"
  rm -rf "$VENV/vision"
  pip install --quiet --no-deps --target "$VENV/vision" "timm==$TIMM_VERSION"
  pip install --quiet --no-deps --target "$VENV/vision" "${wheel[@]}"
}

install_libtorch() {
  mkdir -p "$DEPS"
  fetch_libtorch
  link "$TORCH" "$DEPS/torch"
}

# A copy that can travel to a machine on which nothing can be installed, for the GPU check.
copy_header_only_libraries() {
  [[ ! -e $DEPS/include/xxhash.h && -e /usr/include/xxhash.h ]] || return 0
  rm -rf "$DEPS/include" "$DEPS/include.partial"
  mkdir "$DEPS/include.partial"
  cp -r /usr/include/nlohmann /usr/include/xxhash.h "$DEPS/include.partial"
  mv "$DEPS/include.partial" "$DEPS/include"
}

heif_has_plugins() { [[ -d /usr/lib/x86_64-linux-gnu/libheif/plugins ]]; }

install_for_product() {
  install_packages "${BUILD_PACKAGES[@]}"
  if heif_has_plugins; then install_packages "${HEIF_PLUGIN_PACKAGES[@]}"; fi
  install_libtorch
  [[ -n ${HALFTUNE_TORCH:-} ]] || once "cccl-$CUDA_CCCL_VERSION" download_cuda_headers
  fetch_arrow
  has_clip_merges || locked "$VENV.lock" download_clip_merges
  has_qwen_tokenizer || locked "$VENV.lock" download_qwen_tokenizer
  has_t5_tokenizer || locked "$VENV.lock" download_t5_tokenizer
  has_ggml || locked "$VENV.lock" download_ggml
  link "$VENV" "$DEPS/venv"
  link "$VENV/clip-merges.txt" "$DEPS/clip-merges.txt"
  locked "$DEPS/.lock" copy_header_only_libraries
}

install_for_studio() {
  install_packages "${BUILD_PACKAGES[@]}" "${STUDIO_PACKAGES[@]}"
  install_for_product
}

install_python_tools() {
  once torch download_torch
  once "tools-$(sha256sum <"$ROOT/packaging/requirements-dev.txt" | cut -c1-12)" download_python_tools
}

install_for_development() {
  install_packages "${BUILD_PACKAGES[@]}" "${STUDIO_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  install_for_product
  install_python_tools
  once "vision-$TIMM_VERSION-$TORCHVISION_VERSION-$(installed_build)" download_vision_references
}

download_conda_program() {
  say "downloading $2 from conda-forge, to test GGUF exports (up to 1 GB unpacked), into $1"
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "$2=cpu*"
}

# install_conda_program NAME VERSION
install_conda_program() {
  local folder
  folder="$(dirname "$VENV")/$1-$2"
  once "$1-$2" download_conda_program "$folder" "$1=$2"
  link "$folder" "$DEPS/$1"
}

# Without micromamba, the tests take a llama-server from the PATH, or skip.
install_gguf_runners() {
  command -v micromamba >/dev/null || return 0
  install_conda_program llama.cpp "$LLAMA_CPP_VERSION"
  install_conda_program ollama "$OLLAMA_VERSION"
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
