#!/bin/bash
# Writes keepassxc.csv, as the real keepassxc-cli exports it.
set -euo pipefail

# `add` cannot set a TOTP seed, so the database starts from XML.
cat > start.xml <<'XML'
<KeePassFile><Meta/><Root><Group><UUID>AAAAAAAAAAAAAAAAAAAAAQ==</UUID><Name>Passwords</Name>
<Entry><UUID>AAAAAAAAAAAAAAAAAAAAAg==</UUID>
<String><Key>Title</Key><Value>Codes</Value></String>
<String><Key>recovery</Key><Value>left out of the CSV</Value></String>
<String><Key>otp</Key><Value>otpauth://totp/a?secret=JBSWY3DPEHPK3PXP&amp;digits=8</Value></String>
</Entry></Group></Root></KeePassFile>
XML
keepassxc-cli import -q --set-key-file key --decryption-time 100 start.xml test.kdbx

run() { keepassxc-cli "$1" -q --no-password --key-file key test.kdbx "${@:2}"; }
run mkdir Mail
printf '%s\n' ' a "quoted", \n pässwörd;例 ' |
    run add Mail/Post -p -u zoë --url https://mail.example.test --notes $'two\nlines'
echo 0012345678901234567 | run add 163 -p
echo example-old | run add Old -p
run rm Old
run export --format csv > keepassxc.csv
