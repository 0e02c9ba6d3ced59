# Sourced by the other scripts. `set_up EXTRAS TOOL...` makes .venv, installs openane with those
# extras, and gets the tools from conda-forge if PATH lacks one and micromamba, mamba or conda is
# there. It downloads no installer, and does nothing that is already done.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

find_python() {
    for name in "${PYTHON:-python3}" python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "openane needs Python 3.11 or later, with its venv module (Debian: python3-venv)." >&2
    return 2
}

install_package() {
    local wanted stamp=$venv/.installed-${1:-base}
    wanted=$(cksum <"$root/pyproject.toml")$root
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    echo "Installing openane into .venv" >&2
    local python
    python=$(find_python)
    [[ -x $venv/bin/python ]] || "$python" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --editable ".${1:+[$1]}")
    echo "$wanted" >"$stamp"
}

has_tools() {
    "$venv/bin/python" -c '
import sys
from openane.sim import tools
for name in sys.argv[1:]:
    getattr(tools, name).find()' "$@" 2>/dev/null
}

install_tools() {
    has_tools "$@" && return
    # Outside the checkout, because conda's compilers do not work in a path with spaces.
    local manager prefix=${XDG_CACHE_HOME:-$HOME/.cache}/openane/tools
    [[ -x $prefix/bin/verilator ]] && ln -sfn "$prefix" "$venv/tools" && has_tools "$@" && return
    manager=$(command -v micromamba || command -v mamba || command -v conda) || return 0
    echo "Installing Verilator, Icarus and Yosys from conda-forge into $prefix" >&2
    if "$manager" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        python=3.11 'verilator>=5.036' iverilog yosys zlib lz4-c >&2; then
        ln -sfn "$prefix" "$venv/tools"
    else
        echo "That failed, so openane goes on without them." >&2
    fi
}

set_up() {
    install_package "$1"
    shift
    install_tools "$@"
}
