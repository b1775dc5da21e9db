# Sourced by the other scripts. Sets $root and $python, building .venv first if it is out of date.
# $extras names the optional dependencies that the caller needs.

root=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd)
python=$root/.venv/bin/python

fail() {
  echo "Error: $1" >&2
  exit 3
}

build_venv() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "iree-tune needs python3 to be Python 3.11 or newer."
  echo "Setting up $root/.venv (once)..." >&2
  "$python" -m pip --version >/dev/null 2>&1 || python3 -m venv "$root/.venv" >&2 ||
    fail "python3 cannot create a virtual environment. On Debian or Ubuntu, install python3-venv."
  "$python" -m pip install --quiet --disable-pip-version-check \
    --editable "$root${extras:+[$extras]}" >&2 ||
    fail "pip could not install the dependencies. Its messages are above."
  echo "$wanted" >"$stamp"
}

if command -v nvidia-smi >/dev/null; then
  extras=${extras:+$extras,}cuda
fi
stamp=$root/.venv/installed-${extras:-base}
wanted="$root $(cksum <"$root/pyproject.toml")"

is_current() {
  [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]
}

if ! is_current; then
  (
    # Two first runs at once must not install over each other.
    if command -v flock >/dev/null; then flock 9; fi
    is_current || build_venv
  ) 9<"$root/pyproject.toml"
fi
