# Make .venv with a Debian Python that lacks python3-venv, and so pip. Needs no root.
#   sh venv.sh PYTHON
set -eu
venv=$PWD/.venv
"$1" -m venv --without-pip "$venv"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
apt() {
    apt-get -qq -o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch" \
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 "$@"
}
apt update
apt download python3-pip-whl
dpkg-deb -x python3-pip-whl_*.deb .
wheel=$(echo usr/share/python-wheels/pip-*.whl)
"$venv/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
