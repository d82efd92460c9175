# shellcheck shell=bash
# Makes the .deb and the archive from a finished build. Sourced by ./run, after setup.sh.

# linked_packages WORK_FOLDER FILE...: the packages of the files' shared libraries, one a line.
linked_packages() (
  mkdir -p "$1/debian"
  cd "$1" || exit
  touch debian/control
  # No package holds LibTorch or Arrow, and the warnings about that cannot be switched off.
  dpkg-shlibdeps -O --ignore-missing-info "-l$TORCH/lib" "-l$ARROW" "${@:2}" 2> >(sed '/: warning: /d' >&2) |
    sed -n 's/^shlibs:Depends=//p' | sed 's/, /\n/g'
)

# Which package holds a Qt plugin differs between releases.
qt_plugin_packages() {
  local plugins=(platforms/libqxcb.so xcbglintegrations/libqxcb-glx-integration.so iconengines/libqsvgicon.so
    imageformats/libqsvg.so)
  dpkg-query --search "${plugins[@]/#/*/qt6/plugins/}" | cut -d: -f1
}

# Keeps the first line for each package.
distinct_packages() { awk '!seen[$1]++'; }

comma_list() { paste -s -d, | sed 's/,/, /g'; }

# Whoever makes a package answers for it.
maintainer() {
  local name="${DEBFULLNAME:-$(git -C "$ROOT" config user.name 2>/dev/null || id -un)}"
  echo "$name <${DEBEMAIL:-$(git -C "$ROOT" config user.email 2>/dev/null || echo "$(id -un)@$HOSTNAME")}>"
}

# describe_system_packages DEPENDS RECOMMENDS
describe_system_packages() {
  echo "This Halftune was built on $(sed -n 's/^PRETTY_NAME="\(.*\)"$/\1/p' /etc/os-release), and needs that release's packages.

For halftune and halftune-fetch-libtorch:
  apt-get install $(cut -d' ' -f1 <<<"$1" | paste -s -d' ')

For halftune-studio, also:
  apt-get install $(cut -d' ' -f1 <<<"$2" | paste -s -d' ')"
}

# add_debian_files FOLDER: what Debian's policy asks of a .deb.
add_debian_files() {
  install -D -m 644 "$ROOT/packaging/installed/lintian-overrides" "$1/share/lintian/overrides/halftune"
  gzip -9n >"$1/share/doc/halftune/changelog.gz" <<<"$("$ROOT/build/bin/halftune" --version | sed 's/ \(.*\)/ (\1)/') unstable; urgency=medium

  * Built from the source tree.

 -- $(maintainer)  $(date -R)"
}

# run_cpack WORK_FOLDER GENERATOR PREFIX DEFINITION...: adds WORK_FOLDER/extra to what cmake --install gives.
run_cpack() {
  cpack --config "$ROOT/build/CPackConfig.cmake" -G "$2" -B "$1" -D "CPACK_INSTALLED_DIRECTORIES=$1/extra;$3" "${@:4}" |
    sed '/^CPack: /d'
}

make_packages() {
  local build="$ROOT/build" work="$ROOT/build/packaging" depends recommends
  umask 022
  rm -rf "$work"
  mkdir -p "$work/extra/share/doc/halftune" "$build/packages"
  depends="$(
    linked_packages "$work" "$build/bin/halftune" "$build"/lib/halftune/{{arrow,sentencepiece}-reader,libggml-base}.so
    printf '%s\n' "${RUNTIME_PACKAGES[@]}"
    if heif_has_plugins; then printf '%s\n' "${HEIF_PLUGIN_PACKAGES[@]}"; fi
  )"
  recommends="$(
    {
      echo "$depends"
      linked_packages "$work" "$build/bin/halftune-studio"
      qt_plugin_packages
      printf '%s\n' "${STUDIO_RUNTIME_PACKAGES[@]}"
    } | distinct_packages | grep -vxF "$depends"
  )"
  describe_system_packages "$depends" "$recommends" >"$work/extra/share/doc/halftune/system-packages.txt"

  run_cpack "$work" TGZ .
  add_debian_files "$work/extra"
  run_cpack "$work" DEB usr -D "CPACK_PACKAGE_CONTACT=$(maintainer)" \
    -D "CPACK_DEBIAN_PACKAGE_DEPENDS=$(comma_list <<<"$depends")" \
    -D "CPACK_DEBIAN_PACKAGE_RECOMMENDS=$(comma_list <<<"$recommends")"
  rm -f "$build/packages"/halftune*.{deb,tar.gz}
  mv "$work"/halftune*.{deb,tar.gz} "$build/packages"
  rm -rf "$work"
}
