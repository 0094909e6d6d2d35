# For the scripts that run outside the jail.

# Writes a line to a file as an editor does, by renaming.
put() { mkdir -p "$(dirname "$1")" && printf '%b\n' "$2" > "$1.new" && mv "$1.new" "$1"; }
repo() { git init -q && git add -A && git commit -q --allow-empty -m first; }
state() {
    find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
    find . -name .git -prune -o -type f -exec sha256sum {} + | sort
    if [ -e .git ]; then
        git for-each-ref
        git symbolic-ref HEAD
        git ls-files -s
        git stash list
        git fsck --no-dangling
    fi 2>&1
}
remember() { state > ~/state; }
unchanged() { state | diff ~/state -; }
