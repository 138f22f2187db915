#!/usr/bin/env bash
# Usage: fresh_root.sh [TARGET...]   as root; by default, the targets demo and test.
#
# Makes a bare Debian 12 with debootstrap, copies the last commit into it, and runs `make` there. The
# root gets this machine's name servers and certificates, and its compiler cache if CCACHE_DIR is set.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
(($# > 0)) || set -- demo test

root=$(mktemp -d "${TMPDIR:-/var/tmp}/onnxc-root.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
debootstrap --variant=minbase --include=make,ca-certificates bookworm "$root" ${mirror:+"$mirror"} >/dev/null
cp /etc/hosts "$root/etc/"
certificates=/etc/ssl/certs/host.pem
cp /etc/ssl/certs/ca-certificates.crt "$root$certificates"
mkdir "$root/onnxc" "$root/ccache"
git archive HEAD | tar -x -C "$root/onnxc"

# The mounts end with their namespace.
unshare --mount bash -euc '
  root=$1 certificates=$2
  for folder in proc sys dev; do mount --rbind "/$folder" "$root/$folder"; done
  if [[ -n ${CCACHE_DIR:-} ]]; then mount --bind "$CCACHE_DIR" "$root/ccache"; fi
  for target in "${@:3}"; do
    chroot "$root" env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin CCACHE_DIR=/ccache \
      SSL_CERT_FILE="$certificates" PIP_CERT="$certificates" make -C /onnxc "$target"
  done' _ "$root" "$certificates" "$@"
