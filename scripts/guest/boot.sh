#!/bin/sh
# Process 1 of the guest: bring the machine up, run /run/lab/command, leave its exit status beside it, power off.
set -eu
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm /run/lock
mkdir -m 1777 /run/tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +cpuset +cpu >/sys/fs/cgroup/cgroup.subtree_control
busybox hostname lab
echo '127.0.0.1 localhost lab' >/etc/hosts
# Unpacked files belong to whoever unpacked them, and tuitune trusts only root's QEMU.
chown 0:0 /usr/bin/qemu-system-x86_64

# The order gives the names: eth0 and eth1 are igb, eth2 is e1000e.
modprobe -a igb e1000e nvme tun vhost_net
ip link set lo up

touch /run/lab/booted
status=0
if [ -e /run/lab/interactive ]; then
    setsid --ctty --wait sh /run/lab/command <>/dev/ttyS1 >&0 2>&0 || status=$?
else
    sh /run/lab/command </dev/null >>/run/lab/output 2>&1 || status=$?
fi
echo "$status" >/run/lab/status
exec busybox poweroff -f
