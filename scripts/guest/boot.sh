#!/bin/sh
# Process 1 of the guest: bring the machine up, then run the command, or become a systemd that does.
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
busybox hostname lab
echo '127.0.0.1 localhost lab' >/etc/hosts
# Unpacked files belong to whoever unpacked them, and tuitune trusts only root's QEMU.
chown 0:0 /usr/bin/qemu-system-x86_64

# libvirt, without its default network, and with what its install scripts would have made.
rm -rf /etc/libvirt
mkdir -p /etc/libvirt /var/log/libvirt/qemu
echo libvirt-qemu:x:64055:64055::/:/bin/false >>/etc/passwd
echo libvirt-qemu:x:64055: >>/etc/group
cat >/etc/libvirt/qemu.conf <<EOF
user = "root"
group = "root"
security_driver = "none"
stdio_handler = "file"
namespaces = []
cgroup_controllers = ["cpu", "cpuset"]
EOF

# The order gives the names: eth0 and eth1 are igb, eth2 is e1000e, eth3 is virtio and eth4 is vmxnet3.
modprobe -a igb e1000e nvme tun vhost_net
ip link set lo up

if grep -qw tuitune_real_host /proc/cmdline; then
    modprobe -a virtio_net vmxnet3 kvm_amd
    sh /run/lab/systemd.sh
    set -- /lib/systemd/systemd --unit=multi-user.target
else
    echo +cpuset +cpu >/sys/fs/cgroup/cgroup.subtree_control
    set -- sh -c 'sh /run/lab/run.sh; exec busybox poweroff -f'
fi
if [ -e /run/lab/kept.tar ]; then tar --extract --keep-directory-symlink --file /run/lab/kept.tar --directory /; fi
exec "$@"
