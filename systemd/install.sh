#!/bin/sh
# Installs or upgrades Loadveil from this checkout, or uninstalls it. Config and state are always kept.
# For 64-bit Raspberry Pi OS and Debian, 12 or later.
set -eu
umask 022

SOURCE=$(cd "$(dirname "$0")/.." && pwd)
PREFIX=/opt/loadveil
COMMAND=/usr/local/bin/loadveil
UNIT=/etc/systemd/system/loadveil.service
CONFIG=/etc/loadveil/config.toml
STATE=/var/lib/loadveil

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

provide_user_and_folders() {
    id loadveil >/dev/null 2>&1 ||
        useradd --system --user-group --no-create-home --home-dir "$STATE" --shell /usr/sbin/nologin loadveil
    install -d -m 0700 -o loadveil -g loadveil "$STATE"
    install -d -m 2750 -o root -g loadveil "$(dirname "$CONFIG")"
    if [ -f "$CONFIG" ]; then
        chown root:loadveil "$CONFIG"
        chmod 0640 "$CONFIG"
    fi
}

# The new version is built beside the running one, so an upgrade that fails changes nothing.
build() {
    mkdir -p "$PREFIX"
    version=$(mktemp -d "$PREFIX/version-XXXXXX")
    trap 'rm -rf "$version"' EXIT
    trap 'exit 1' HUP INT TERM
    chmod 0755 "$version"
    /usr/bin/python3 -m venv "$version"
    "$version/bin/pip" install --quiet --no-cache-dir --only-binary :all: "$SOURCE"
    if systemctl is-active --quiet loadveil; then
        "$version/bin/loadveil" check >/dev/null || fail "the new version refuses the config, so the old one stays"
    fi
    trap - EXIT
}

switch_to_build() {
    was_running=$(systemctl is-active loadveil || true)
    [ -f "$UNIT" ] && is_new=no || is_new=yes
    [ $is_new = yes ] || systemctl stop loadveil
    ln -sfn "$version/bin/loadveil" "$COMMAND"
    ln -sfn "$version/bin/sim" "$PREFIX/sim"
    install -m 0644 "$SOURCE/systemd/loadveil.service" "$UNIT"
    systemctl daemon-reload
    [ $is_new = no ] || systemctl enable --quiet loadveil
    if [ "$was_running" = active ]; then
        systemctl start loadveil
        echo "Loadveil is upgraded and running."
    elif [ -f "$CONFIG" ]; then
        echo "Loadveil is installed. Next: sudo systemctl start loadveil"
    else
        echo "Loadveil is installed. Next: sudo loadveil init"
    fi
}

remove_older_versions() {
    find "$PREFIX" -mindepth 1 -maxdepth 1 -name 'version-*' ! -path "$version" -exec rm -rf {} +
}

uninstall() {
    [ ! -f "$UNIT" ] || systemctl disable --quiet --now loadveil
    if [ -x "$COMMAND" ]; then
        "$COMMAND" release --state-dir "$STATE" || fail "Loadveil stays installed until the battery is handed back"
    fi
    rm -rf "$UNIT" "$COMMAND" "$PREFIX"
    systemctl daemon-reload
    echo "Loadveil is uninstalled. $(dirname "$CONFIG") and $STATE are kept."
}

case "$*" in
"")
    check_machine
    provide_python
    provide_user_and_folders
    build
    switch_to_build
    remove_older_versions
    ;;
--uninstall)
    check_machine
    uninstall
    ;;
*) fail "usage: sudo systemd/install.sh [--uninstall]" 2 ;;
esac
