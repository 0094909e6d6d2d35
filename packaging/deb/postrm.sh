
if [ "$1" = remove ]; then
    for_each_manager systemctl daemon-reload
fi

if [ "$1" = purge ] && [ ! -e /etc/systemd/system/anima.service ]; then
    rm -f /etc/systemd/system/multi-user.target.wants/anima.service /var/lib/anima/owner /run/anima-was-removed
    # Nothing could bring the machine key back, so even a purge leaves the data, and the accounts that own it.
    [ ! -d /var/lib/anima ] || echo "anima: the vault and the audit stay in /var/lib/anima"
fi
