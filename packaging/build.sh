# shellcheck shell=bash
# Builds what is stale. Sourced by ./run, after setup.sh.

# With paths made relative, a second clone hits the first one's cache.
export CCACHE_DIR="${CCACHE_DIR:-$(dirname "$VENV")/ccache}"
export CCACHE_BASEDIR="$ROOT" CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# A LibTorch source takes up to 3 GB to compile.
build_jobs() {
  local cores by_memory
  cores="$(nproc)"
  by_memory="$(awk '/^MemTotal/ { print int($2 / 3000000) }' /proc/meminfo)"
  echo $((by_memory < 1 ? 1 : by_memory < cores ? by_memory : cores))
}

# configure PRESET FOLDER
configure() {
  local studio=OFF
  # A machine that only trains headless never gets Qt.
  if [[ $1 == release && -z $(missing_packages "${STUDIO_PACKAGES[@]}") ]]; then studio=ON; fi
  local wanted
  wanted="$ROOT $TORCH $(installed_build) $studio"
  if [[ $(cat "$2/configured-for" 2>/dev/null) == "$wanted" && $2/configured-for -nt $ROOT/CMakePresets.json ]]; then
    return 0
  fi
  say "configuring"
  rm -f "$2/configured-for"
  cmake -S "$ROOT" --preset "$1" --fresh --log-level=WARNING "-DHALFTUNE_TORCH=$TORCH" "-DHALFTUNE_STUDIO=$studio" >/dev/null
  echo "$wanted" >"$2/configured-for"
}

configure_and_build() {
  configure "$1" "$2"
  cmake --build "$2" --parallel "$(build_jobs)" --target "${@:3}" |
    sed -u -e '/^ninja: no work to do/d' -e '/Re-checking globbed/d' -e '/Built target/d'
}

# build PRESET TARGET...
build() {
  local folder="$ROOT/build"
  [[ $1 == release ]] || folder+="/$1"
  locked "$folder/.lock" configure_and_build "$1" "$folder" "${@:2}"
}
