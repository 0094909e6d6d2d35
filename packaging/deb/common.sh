#!/bin/sh
# The start of each of the package's scripts.
set -e

profile=/etc/apparmor.d/anima

# Runs a command with systemctl's flags for the system's manager, and for that of each user who is logged in.
for_each_manager() {
    [ -d /run/systemd/system ] || return 0
    "$@" --system || echo "anima: the system's unit has failed; see \`journalctl -u anima\`" >&2
    for uid in $(systemctl list-units --state=running --plain --no-legend 'user@*' | sed 's/^user@\([0-9]*\).*/\1/'); do
        "$@" --user "--machine=$uid@.host" || echo "anima: user $uid must run \`anima service restart\`" >&2
    done
}

# A unit that `anima service install` has written runs a program of its own, and is left alone.
is_packaged() {
    systemctl "$@" show --property=FragmentPath --value anima.service | grep -Eq '^(/usr)?/lib/systemd/'
}
