#!/bin/sh
# Hands the battery back and removes every version. Run by `install.sh --uninstall` and by `apt remove loadveil`.
set -eu

PREFIX=/opt/loadveil
COMMAND=/usr/local/bin/loadveil
UNIT=/etc/systemd/system/loadveil.service
STATE=/var/lib/loadveil

hand_back() {
    "$COMMAND" release && return
    # Status 2: there is no config to name the state folder.
    [ $? = 2 ] && "$COMMAND" release --state-dir "$STATE"
}

if [ -f "$UNIT" ]; then
    systemctl disable --quiet loadveil
    [ ! -d /run/systemd/system ] || systemctl stop loadveil
fi
if [ -x "$COMMAND" ] && ! hand_back; then
    echo "Loadveil stays installed until the battery is handed back." >&2
    exit 1
fi
rm -rf "$UNIT" "$COMMAND" "$PREFIX"/version-* "$PREFIX"/build-* "$PREFIX/sim" "$PREFIX/package-refused"
[ ! -d "$PREFIX" ] || rmdir --ignore-fail-on-non-empty "$PREFIX"
[ ! -d /run/systemd/system ] || systemctl daemon-reload
echo "Loadveil is uninstalled. /etc/loadveil and $STATE are kept."
