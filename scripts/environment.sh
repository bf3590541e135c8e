# Sourced by the other scripts: makes .venv, installs convpool into it, and sees that it has a device.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

create_environment() {
    local python
    for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv "$venv"
            return
        fi
    done
    echo "convpool needs Python 3.11 or later. Install it, or name it in PYTHON." >&2
    return 1
}

# Installs an extra, unless that was done since pyproject.toml last changed.
install_extra() {
    local stamp=$venv/.installed-$1
    cmp -s "$root/pyproject.toml" "$stamp" && return
    [[ -x $venv/bin/python ]] || create_environment
    # An environment that uv made has no pip, and nor has one whose creation failed half way.
    "$venv/bin/python" -c 'import pip' 2>/dev/null || "$venv/bin/python" -m ensurepip >/dev/null
    echo "Installing convpool[$1] into $venv" >&2
    "$venv/bin/python" -m pip install --quiet --editable "${root}[$1]"
    cp "$root/pyproject.toml" "$stamp"
}

# Installs those Debian packages that are missing. Needs root.
install_packages() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    echo "Installing $*" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

ensure_device() {
    "$venv/bin/convpool" devices >/dev/null 2>&1 && return
    if [[ $(uname -sm) == "Linux x86_64" ]]; then
        install_extra cpu
    elif [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
        install_packages pocl-opencl-icd
    fi
    "$venv/bin/convpool" devices >/dev/null  # If there is still none, this says what to install.
}
