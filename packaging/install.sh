#!/bin/sh
# Installs one named release of Habitat. Nothing is written under the prefix until the tarball has been verified.
set -eu

# A release's copy of this script names where releases are.
releases=''

usage() {
    cat << 'END'
usage: install.sh --version X.Y.Z [--from URL|DIR] [--sha256 SUM] [--prefix DIR]
  --from    where the tarball and SHA256SUMS are: an https address, or a folder
  --sha256  the tarball's sum, from a source that you trust; by default the one in SHA256SUMS
  --prefix  by default /usr/local for root, and ~/.local for anyone else
END
}

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 1
}

matches() {
    [ "$(printf '%s\n' "$1" | grep -Ex "$2")" = "$1" ] && [ -n "$1" ]
}

fetch() {
    case $from in
        https://*) curl --fail --silent --show-error --location --proto =https --output "$work/$1" "$from/$1" ;;
        *://*) fail "--from must be an https address or a folder" ;;
        *) cp -- "$from/$1" "$work/$1" ;;
    esac || fail "cannot get $1 from $from; nothing was installed"
}

# Each file is the old one or the new one at every moment. The program goes last.
put_in_place() {
    (cd "$1" && find share -type f && echo bin/anima) | while read -r file; do
        mkdir -p -- "$(dirname -- "$prefix/$file")"
        cp -- "$1/$file" "$prefix/$file.new" || { rm -f -- "$prefix/$file.new" && exit 1; }
        mv -f -- "$prefix/$file.new" "$prefix/$file"
    done
}

# All of it is in functions, so that a download that was cut off runs nothing.
main() {
    version='' from='' expected='' prefix=/usr/local
    [ "$(id -u)" = 0 ] || prefix=$HOME/.local
    while [ $# -gt 0 ]; do
        case $1 in
            --version) version=${2:?needs a version} ;;
            --from) from=${2:?needs an address or a folder} ;;
            --sha256) expected=${2:?needs a sum} ;;
            --prefix) prefix=${2:?needs a folder} ;;
            --help) usage && exit ;;
            *) usage >&2 && exit 2 ;;
        esac
        shift 2
    done
    matches "$version" '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?' || fail "name the release exactly, as in --version 0.1.0"
    [ "$(uname -s)" = Linux ] || fail "Habitat runs only on Linux"
    [ -n "$from$releases" ] || fail "say where the release is, with --from"
    from=${from:-$releases/v$version}
    name=anima-$version-$(uname -m)-linux

    umask 022
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    fetch "$name.tar.gz"
    if [ -z "$expected" ]; then
        fetch SHA256SUMS
        expected=$(awk -v file="$name.tar.gz" '$2 == file { print $1 }' "$work/SHA256SUMS")
    fi
    matches "$expected" '[0-9a-f]{64}' || fail "there is no SHA-256 sum for $name.tar.gz; nothing was installed"
    found=$(sha256sum < "$work/$name.tar.gz" | cut -d ' ' -f 1)
    [ "$found" = "$expected" ] || fail "$name.tar.gz has the SHA-256 sum $found, and not $expected; nothing was installed"

    tar -x -z -f "$work/$name.tar.gz" -C "$work" --no-same-owner
    [ "$("$work/$name/bin/anima" --version)" = "anima $version" ] ||
        fail "its program is not version $version, or does not run here (if /tmp is noexec, set TMPDIR); nothing was installed"
    put_in_place "$work/$name"
    echo "installed $prefix/bin/anima $version; next, run \`anima service install\` and \`anima doctor\`"
}

main "$@"
