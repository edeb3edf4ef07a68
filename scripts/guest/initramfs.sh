#!/busybox sh
# shellcheck shell=sh
# The guest's root: the host's, read-only, under the unpacked packages, under a tmpfs that takes every write.
set -eu
/busybox mkdir -p /bin /host /packages /memory /guest
for applet in insmod mkdir mount switch_root; do /busybox ln -s /busybox "/bin/$applet"; done
export PATH=/bin

for module in /modules/*; do insmod "$module"; done
for share in host packages; do
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$share" "/$share"
done
mount -t tmpfs -o mode=755 memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/packages:/host,upperdir=/memory/upper,workdir=/memory/work guest /guest
mount -t tmpfs -o mode=755 run /guest/run
mkdir /guest/run/lab
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 exchange /guest/run/lab
exec switch_root /guest /bin/sh /run/lab/boot.sh
