#!/bin/sh
# Installs those of the named Debian packages that this machine lacks.
set -eu

if ! command -v dpkg-query >/dev/null; then
    echo "This needs Debian's tools ($*): run it on Debian 12 or later, or in such a container." >&2
    exit 1
fi

missing=
for package; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing"
apt="env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3"
[ "$(id -u)" = 0 ] || apt="sudo $apt"
$apt update && $apt install --yes --no-install-recommends $missing || {
    echo "As root, run: apt-get install$missing" >&2
    exit 1
}
