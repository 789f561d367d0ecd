#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It loads the drivers, mounts the caller's files and starts the agent.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /host /proc /sys
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys

# What has gone wrong here goes to the kernel's log, at a level that fails the run.
finish() {
  while read -r line; do echo "<3>$line" >/dev/kmsg; done </errors
  echo '<5>kfdsim: finished' >/dev/kmsg
  exec sleep 1d
}
exec 2>/errors
trap finish EXIT
set -e
echo '<5>kfdsim: started' >/dev/kmsg

while read -r module; do
  parameters=
  [ "$module" != amdgpu.ko ] || parameters=$(cat /parameters)
  # shellcheck disable=SC2086 # One word for each parameter.
  insmod "/modules/$module" $parameters
done </modules/order
chmod 666 /dev/kmsg /dev/kfd /dev/dri/*
# The most that any host lets its callers have.
sysctl -qw fs.nr_open=2147483584
ip link set lo up
hostname -F /hostname

mount -t virtiofs host /host
for folder in dev proc sys; do mount -o rbind /$folder /host/$folder; done
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /host/dev/pts
mount -t tmpfs shm /host/dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chroot /host "$(cat /agent)" --guest-agent </dev/null
