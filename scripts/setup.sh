# shellcheck shell=sh
# Shared set-up for the scripts beside this file, which set $root to the checkout first.
# shellcheck disable=SC2154

venv=$root/.venv
PATH=$PATH:/usr/sbin:/sbin

say() { printf '%s\n' "$*" >&2; }

die() {
    say "$0: $*"
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    command -v apt-get >/dev/null || { say "There is no apt-get here: please install $*" && return 1; }
    say "Installing with apt: $*"
    # Proxmox's enterprise repository fails without a subscription, yet the other lists arrive.
    as_root apt-get -qq update >&2 || say "Some package lists could not be updated; going on with the others."
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq install --no-install-recommends "$@" >/dev/null
}

# Each argument is COMMAND:PACKAGE or /FILE:PACKAGE. Prints the packages that are needed.
missing_packages() {
    for pair in "$@"; do
        case $pair in
        /*) [ -e "${pair%%:*}" ] ;;
        *) command -v "${pair%%:*}" >/dev/null ;;
        esac || printf '%s ' "${pair#*:}"
    done
}

install_missing() {
    missing=$(missing_packages "$@")
    # shellcheck disable=SC2086
    [ -z "$missing" ] || apt_install $missing
}

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}

make_venv() {
    install_missing python3:python3 || die "Python is missing"
    find_python || { apt_install python3.11-venv && find_python; } || die "Python 3.11 or later is needed"
    "$python" -c 'import ensurepip' 2>/dev/null || apt_install "$python-venv" || die "Python's venv module is missing"
    say "Creating $venv"
    "$python" -m venv --clear "$venv"
}

# It changes when the package must be installed again: new sources, a deleted probe, or a compiler at last.
fingerprint() {
    (cd "$root" && cat pyproject.toml setup.py tuitune/latency/probe.c && ls tuitune/latency/tuitune-probe) 2>&1 | cksum
    command -v cc || true
}

# $1 is "run" or "test".
install_package() (
    exec 9<"$root/scripts"
    flock 9
    [ "$(cat "$venv/installed-$1" 2>/dev/null)" != "$(fingerprint)" ] || return 0
    install_missing lstopo-no-graphics:hwloc-nox cc:gcc /usr/include/stdio.h:libc6-dev ||
        say "Going on without them: the topology will come from sysfs, and measuring latency needs the compiler."
    "$venv/bin/python" -c 'import pip' 2>/dev/null || make_venv
    extra=
    [ "$1" = run ] || extra='[test]'
    say "Installing tuitune$extra and the Python packages it needs into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root$extra" >&2
    fingerprint | tee "$venv/installed-run" >"$venv/installed-$1"
)

# None of these enables a service. What does, such as irqbalance, exists only in the lab guest.
set_up_tests() {
    install_missing git:git shellcheck:shellcheck lstopo-no-graphics:hwloc-nox cc:gcc /usr/include/stdio.h:libc6-dev \
        ip:iproute2 ethtool:ethtool tmux:tmux ping:iputils-ping iperf3:iperf3 fio:fio perl:perl-base \
        systemd-analyze:systemd xmllint:libxml2-utils /usr/share/libvirt/schemas:libvirt0 \
        ssh:openssh-client /usr/share/doc/libnss-wrapper:libnss-wrapper /usr/share/doc/libwrap0:libwrap0 \
        /usr/share/bash-completion/bash_completion:bash-completion ||
        die "the tests need these packages"
    install_package test
    command -v sshd >/dev/null || [ -d "$venv/sshd" ] || unpack_sshd || die "the tests need an sshd"
}

# Installing the package would enable its service.
unpack_sshd() (
    say "Unpacking openssh-server into $venv/sshd"
    download=$(mktemp -d) && cd "$download" && trap 'rm -r "$download"' EXIT
    apt-get -qq download openssh-server 2>/dev/null || { as_root apt-get -qq update && apt-get -qq download openssh-server; }
    dpkg-deb -x ./*.deb "$venv/sshd"
)
