#!/bin/sh
# Run as root: build.sh FOLDER SUITE. FOLDER holds sources.list, key.pub and extra/; it gains disk.raw and initrds.
set -eu
folder=$1
recipe=$(dirname "$0")
root=$folder/root
# Nothing may be removed through a mount that an interrupted mmdebstrap left behind.
trap 'rm -rf --one-file-system "$root"' EXIT
trap 'exit 130' INT TERM HUP
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin folder recipe

# shellcheck disable=SC2016
mmdebstrap --mode=root --variant=apt --architectures=amd64 \
    --include=python3,openssh-server,kmod,systemd-sysv,udev,dbus,iproute2,procps,sudo \
    --include=initramfs-tools,dracut-core,zstd,xz-utils,mount \
    --aptopt='Acquire::Retries "3"' \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --customize-hook='cp -R "$recipe/files/." "$folder/extra/." "$1/"' \
    --customize-hook='cp "$folder/key.pub" "$1/tmp/key.pub"' \
    --customize-hook='chroot "$1" sh -eu < "$recipe/configure.sh"' \
    "$2" "$root" "$folder/sources.list"

rm -f "$root/etc/resolv.conf" "$root/etc/apt/sources.list"
echo node > "$root/etc/hostname"
echo 1ab01ab01ab01ab01ab01ab01ab01ab0 > "$root/etc/machine-id"
cp "$root"/boot/initrd.img-* "$folder/"
mke2fs -q -t ext4 -m 0 -E lazy_itable_init=0 -d "$root" "$folder/disk.raw" 2G
chown --reference="$folder" "$folder/disk.raw" "$folder"/initrd.img-*
