#!/usr/bin/env bash
# Usage: setup.sh GROUP...
# A group is build, test, sanitize, cross, browser, root, lint, python, bench or iree.
#
# On Debian 12 this installs what the groups lack. On any other system it lists what they lack.
# Python packages and test data go under the user's cache folder, on every system.
set -euo pipefail

scripts=$(dirname "${BASH_SOURCE[0]}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/onnxc
venv=$cache/venv

# Group, Debian package, and how to tell that it is there.
needs='
build   cmake               program  cmake
build   ninja-build         program  ninja
build   ccache              program  ccache
build   clang-22            program  clang++-22
build   lld-22              program  ld.lld-22
build   llvm-22-dev         header   llvm-22/llvm/IR/Module.h
build   zlib1g-dev          header   zlib.h
build   libzstd-dev         header   zstd.h
build   libprotozero-dev    header   protozero/pbf_reader.hpp
build   libcli11-dev        header   CLI/CLI.hpp
build   libfmt-dev          header   fmt/core.h
build   nlohmann-json3-dev  header   nlohmann/json.hpp
build   rapidjson-dev       header   rapidjson/encodedstream.h
build   libxxhash-dev       header   xxhash.h
build   libre2-dev          header   re2/re2.h
build   libutf8proc-dev     header   utf8proc.h
build   libpng-dev          header   png.h
build   libturbojpeg0-dev   header   turbojpeg.h
build   libtiff-dev         header   tiffio.h
build   libwebp-dev         header   webp/decode.h
build   libopenjp2-7-dev    header   openjpeg-2.5/openjpeg.h
build   libarchive-dev      header   archive.h
build   libcurl4-openssl-dev  header  curl/curl.h
test    libgtest-dev        header   gtest/gtest.h
test    librapidcheck-dev   header   rapidcheck.h
test    qemu-user           program  qemu-aarch64
test    pkg-config          program  pkg-config
sanitize libclang-rt-22-dev  runtime  fuzzer
cross   libstdc++-12-dev-arm64-cross  file  /usr/aarch64-linux-gnu/include/c++/12/vector
browser chromium            program  chromium
root    debootstrap         program  debootstrap
lint    clang-format-22     program  clang-format-22
lint    clang-tidy-22       program  clang-tidy-22
python  python3-venv        module   ensurepip
python  python3-dev         python_header  Python.h
bench   python3-venv        module   ensurepip
iree    python3-venv        module   ensurepip
'

has_program() { command -v "$1" >/dev/null; }
has_header() { [[ -f /usr/include/$1 || -f /usr/include/$(uname -m)-linux-gnu/$1 || -f /usr/local/include/$1 ]]; }
has_file() { [[ -f $1 ]]; }
has_runtime() { [[ -f $(clang-22 -print-file-name="libclang_rt.$1-$(uname -m).a" 2>/dev/null) ]]; }
has_python_header() {
  [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/$1 ]]
}
has_module() { python3 -c "import $1" 2>/dev/null; }

is_debian_12() {
  [[ -r /etc/os-release && $(. /etc/os-release && echo "$ID ${VERSION_ID:-}") == "debian 12" ]]
}

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"; }

# One unreachable source need not stop the install, which fails by itself if it has to.
update_lists() { apt_get update || true; }

# Prints the address of one of Debian's suites, if apt has it as a source.
source_of() { apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $1" | sort -u; }

# LLVM 22 is in the security archive, which installers list but debootstrap does not.
add_security_archive() {
  local mirror list=/etc/apt/sources.list.d/bookworm-security.list
  mirror=$(source_of bookworm | sed -n 1p)
  [[ -n $mirror && -z $(source_of bookworm-security) && ! -e $list ]] || return 0
  echo "Adding Debian's security archive, which has LLVM 22, in $list" >&2
  echo "deb ${mirror%/}-security bookworm-security main" | as_root tee "$list" >/dev/null
  update_lists
}

install_packages() {
  ((EUID == 0)) || has_program sudo || fail "Packages are missing, and so is sudo. As root, run:" \
    "  apt-get update && apt-get install $*"
  echo "Installing $*" >&2
  update_lists
  apt-cache show clang-22 &>/dev/null || add_security_archive
  apt_get install --yes --no-install-recommends "$@" >/dev/null ||
    fail "Could not install them. apt needs working sources for bookworm and bookworm-security."
}

provide_packages() {
  local group package kind name packages=() lines=()
  while read -r group package kind name; do
    if [[ -n $group && " $* " == *" $group "* ]] && ! "has_$kind" "$name"; then
      packages+=("$package")
      lines+=("  the ${kind/_/ } $name (on Debian: $package)")
    fi
  done <<<"$needs"
  ((${#packages[@]} > 0)) || return 0
  is_debian_12 || fail "This system lacks:" "${lines[@]}" \
    "Set-up installs packages only on Debian 12. Install these, or, if you have them under other" \
    "names or in other places, build with CMake:" \
    "cmake -S . -B build -DONNXC_TESTS=OFF && cmake --build build"
  install_packages "${packages[@]}"
}

# Usage: provide_venv FOLDER REQUIREMENTS [FILE_THAT_THEY_REFER_TO]
provide_venv() {
  local venv=$1 wanted=("${@:2}") installed=$1/requirements.txt
  [[ -x $venv/bin/python ]] && cmp -s <(cat "${wanted[@]}") "$installed" && return
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "This system lacks Python 3.11 or later: python3 is $(python3 --version)."
  echo "Installing Python packages into $venv" >&2
  python3 -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --requirement "${wanted[0]}"
  cat "${wanted[@]}" >"$installed"
}

# ONNX 1.23.2 is the last release whose wheel holds the tests that were exported from PyTorch.
provide_pytorch_tests() {
  local folder=$cache/pytorch-tests-1.23.2 work
  [[ -d $folder ]] && return
  echo "Fetching ONNX's PyTorch tests into $folder" >&2
  work=$(mktemp -d "$folder.XXXXXX")
  "$venv/bin/python" -m pip download --quiet --no-deps --only-binary :all: --dest "$work" onnx==1.23.2
  "$venv/bin/python" -m zipfile --extract "$work"/*.whl "$work"
  mv "$work/onnx/backend/test/data" "$folder"
  rm -r "$work"
}

(($# > 0)) || fail "Usage: $0 GROUP..."
for group in "$@"; do
  [[ $needs == *$'\n'"$group "* ]] || fail "No group is named '$group'."
done
provide_packages "$@"
if [[ " $* " == *" python "* ]]; then
  provide_venv "$venv" "$scripts/requirements.txt"
  if [[ " $* " == *" test "* ]]; then provide_pytorch_tests; fi
fi
if [[ " $* " == *" bench "* ]]; then
  provide_venv "$cache/bench-venv" "$scripts/../bench/requirements.txt" "$scripts/requirements.txt"
fi
if [[ " $* " == *" iree "* ]]; then
  provide_venv "$cache/iree-venv" "$scripts/iree.txt" "$scripts/requirements.txt"
fi
