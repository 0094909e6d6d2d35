
renew() {
    systemctl "$@" daemon-reload || return
    is_packaged "$@" || return 0
    # After a removal it is enabled and stopped. After an upgrade it is as its owner left it.
    if [ "$was_removed" ] && systemctl "$@" --quiet is-enabled anima.service; then
        systemctl "$@" start anima.service
    else
        systemctl "$@" try-restart anima.service
    fi
}

if [ "$1" = configure ]; then
    systemd-sysusers anima.conf
    # An older AppArmor cannot read the profile, and needs none.
    if [ -e /etc/apparmor.d/abi/4.0 ]; then
        cp /usr/share/anima/apparmor/anima $profile
        if aa-enabled --quiet 2> /dev/null; then
            apparmor_parser --replace $profile || echo "anima: the AppArmor profile did not load; see \`anima doctor\`" >&2
        fi
    fi
    was_removed=''
    if [ -e /run/anima-was-removed ]; then
        was_removed=yes
        rm /run/anima-was-removed
    fi
    for_each_manager renew
fi
