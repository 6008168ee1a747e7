#!/bin/sh
# Installs this bundle with no network:  sudo ./install.sh [--prefix DIRECTORY] [--no-service] [install-service options]
set -eu
bundle=$(cd "$(dirname "$0")" && pwd)
prefix=/opt/edge-islr service=yes
if [ "${1:-}" = --prefix ]; then prefix=$2; shift 2; fi
if [ "${1:-}" = --no-service ]; then service=; shift; fi
fail() { echo "error: $1" >&2; exit 1; }

python=${PYTHON:-python@PYTHON@}
[ "$(uname -m)" = @MACHINE@ ] || fail "This bundle is for @MACHINE@, and this machine is $(uname -m). Make another."
command -v "$python" >/dev/null || fail "This bundle needs $python. Install it, or make a bundle for another Python."
(cd "$bundle" && sha256sum --check --quiet SHA256SUMS) || fail "The bundle is damaged. Copy it again."

umask 022
# Debian's Python comes without pip, so pip runs from its own wheel.
"$python" -m venv --without-pip @VENV_OPTIONS@ "$prefix"
set -- "$bundle"/wheels/pip-*.whl "$bundle"/wheels/edge_islr-*.whl "$@"
pip="$1/pip" wheel=$2
shift 2
install() { "$prefix/bin/python" "$pip" --isolated install --quiet --no-index --find-links "$bundle/wheels" "$@"; }
# pip would keep an earlier build that has the same version number.
if [ -e "$prefix/bin/edge-islr" ]; then install --force-reinstall --no-deps "$wheel"; fi
install --upgrade "${wheel}@EXTRAS@"

# Arguments: the config's file name, the keys' directory for --no-service, the subscribers' names, and options.
install_camera() {
  config=$bundle/$1 keys_directory=$2 subscribers=$3
  shift 3
  if [ -n "$service" ]; then
    for subscriber in $subscribers; do set -- "$@" "--subscriber=$subscriber"; done
    "$prefix/bin/edge-islr" install-service --config "$config" "$@"
    return
  fi
  [ -z "$subscribers" ] || echo "Make this machine's keys with: $prefix/bin/edge-islr keys $keys_directory $subscribers"
  echo "Installed. Start it with: $prefix/bin/edge-islr run --config $config"
}

@CAMERAS@
