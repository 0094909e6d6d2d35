
stop() {
    if is_packaged "$@"; then
        systemctl "$@" stop anima.service
    fi
}

if [ "$1" = remove ]; then
    for_each_manager stop
    touch /run/anima-was-removed
    if [ -e $profile ]; then
        apparmor_parser --remove $profile 2> /dev/null || true
        rm $profile
    fi
fi
