#!/bin/sh
# Installs or upgrades Loadveil from this checkout, or uninstalls it. Config and state are always kept.
# For 64-bit Raspberry Pi OS and Debian, 12 or later. It builds the tree that the Debian package holds, and deploys it.
set -eu
umask 022

HERE=$(cd "$(dirname "$0")" && pwd)
PREFIX=/opt/loadveil

fail() {
    echo "install.sh: $1" >&2
    exit "${2:-1}"
}

check_machine() {
    [ "$(id -u)" = 0 ] || fail "run it with sudo"
    [ -d /run/systemd/system ] || fail "this machine does not run systemd"
}

provide_python() {
    [ "$(getconf LONG_BIT)" = 64 ] || fail "Loadveil needs a 64-bit system"
    if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
        apt-get update
        apt-get install --yes python3-venv
    fi
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Loadveil needs Python 3.11 or later"
}

build_and_deploy() {
    mkdir -p "$PREFIX"
    build=$(mktemp -d "$PREFIX/build-XXXXXX")
    trap 'rm -rf "$build"' EXIT
    trap 'exit 1' HUP INT TERM
    /usr/bin/python3 -m venv "$build/pip"
    PIP_NO_CACHE_DIR=1 TMPDIR=$build "$build/pip/bin/python" "$HERE/build.py" tree "$build/tree"
    "$build/tree/bin/deploy"
}

case "$*" in
"")
    check_machine
    provide_python
    build_and_deploy
    ;;
--uninstall)
    check_machine
    [ ! -d "$PREFIX/package" ] || fail "Loadveil is installed as a package: run sudo apt remove loadveil"
    sh "$HERE/uninstall.sh"
    ;;
*) fail "usage: sudo systemd/install.sh [--uninstall]" 2 ;;
esac
