#!/bin/sh
# Make the shared root that of a newly installed server, in which systemd runs the command once it has booted.
set -eu
units=/lib/systemd/system

# Nothing of the machine underneath may start here: its mounts, services, timers and settings.
rm -rf /.dockerenv /etc/systemd/system /etc/systemd/system.conf.d /etc/init.d /etc/udev/rules.d \
    "$units"/*.target.wants /lib/systemd/system-generators
: >/etc/fstab
echo lab >/etc/hostname
echo 1ab01ab01ab01ab01ab01ab01ab01ab0 >/etc/machine-id
ln -sfn /run /var/run
mkdir -p /etc/systemd/system

want() {
    folder=$units/$1.wants
    shift
    mkdir -p "$folder"
    for unit; do echo "../$unit"; done | xargs ln -s -t "$folder"
}
want sysinit.target systemd-journald.service systemd-udevd.service systemd-udev-trigger.service \
    dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount
want sockets.target dbus.socket
want multi-user.target dbus.service lab.service

# udev tells systemd of the NICs. It loads no driver and renames nothing, so cards behave as in the small guest.
find /lib/udev/rules.d -name '*.rules' ! -name 99-systemd.rules -delete
sed -i /systemd-sysctl/d /lib/udev/rules.d/99-systemd.rules
mkdir "$units/systemd-udev-trigger.service.d"
cat >"$units/systemd-udev-trigger.service.d/lab.conf" <<EOF
[Service]
ExecStart=
ExecStart=udevadm trigger --action=add --subsystem-match=net
EOF

# Emulation on a busy machine is slow enough to trip the usual limits.
mkdir /etc/systemd/system.conf.d
printf '[Manager]\nDefaultTimeoutStartSec=10min\n' >/etc/systemd/system.conf.d/lab.conf

# What the packages' install scripts would have done.
systemd-sysusers --inline 'u messagebus' 'g libvirt' 'g kvm' 2>/dev/null
ln -sf /usr/lib/openvswitch-switch/ovs-vswitchd /usr/sbin/ovs-vswitchd

# The command waits for the end of the boot, units that come after multi-user.target included.
cat >"$units/lab.service" <<'EOF'
[Unit]
Description=The lab's command
[Service]
ExecStart=sh -c 'systemctl is-system-running --wait; sh /run/lab/run.sh'
# SIGRTMIN+5 asks for a reboot. On a busy machine, systemctl could outlast the stop's timeout.
ExecStopPost=sh -c 'if [ -e /run/lab/reboot ]; then kill -39 1; else busybox poweroff -f; fi'
OOMPolicy=continue
TasksMax=infinity
TimeoutStopSec=5
EOF
