#!/bin/bash
# Checks that each link in the docs leads to a file of this tree, and to a heading in it.
set -u
cd "$(dirname "$0")/.." || exit 2

# As GitHub names them.
anchors() { sed -n 's/^#\+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

status=0
for page in *.md docs/*.md; do
    while IFS='#' read -r path anchor; do
        target=$([ -n "$path" ] && echo "$(dirname "$page")/$path" || echo "$page")
        if [ ! -e "$target" ] || { [ -n "$anchor" ] && ! anchors "$target" | grep -qxF "$anchor"; }; then
            echo "$page: the link to $path${anchor:+#$anchor} is dead" >&2
            status=1
        fi
    done < <(sed '/^```/,/^```/d' "$page" | grep -oP '\]\(\K(?!https?:)[^)]+')
done
exit $status
