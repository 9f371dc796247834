# shellcheck shell=sh
# Runs inside the new root.
useradd --create-home --shell /bin/sh --password '*' ops
usermod --shell /bin/sh root
echo 'ops ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ops
chmod 440 /etc/sudoers.d/ops
for account in root:/root ops:/home/ops; do
    install -d -m 700 -o "${account%:*}" "${account#*:}/.ssh"
    install -m 600 -o "${account%:*}" /tmp/key.pub "${account#*:}/.ssh/authorized_keys"
done
printf '127.0.0.1 localhost\n127.0.1.1 node\n' > /etc/hosts
mkdir -p /usr/lib/firmware /var/log/journal

systemctl enable systemd-networkd.service
systemctl mask \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer \
    systemd-tmpfiles-clean.timer getty.target getty-static.service serial-getty@ttyS0.service \
    dev-hugepages.mount dev-mqueue.mount sys-fs-fuse-connections.mount sys-kernel-config.mount \
    sys-kernel-debug.mount sys-kernel-tracing.mount proc-sys-fs-binfmt_misc.automount modprobe@.service \
    systemd-binfmt.service systemd-firstboot.service systemd-network-generator.service systemd-pstore.service \
    systemd-sysusers.service systemd-update-utmp.service systemd-update-utmp-runlevel.service \
    systemd-networkd-wait-online.service systemd-ask-password-console.path systemd-ask-password-wall.path
mkdir -p /etc/systemd/system-generators
for generator in /lib/systemd/system-generators/*; do
    case $generator in
        *-fstab-* | *-debug-*) ;;
        *) ln -s /dev/null "/etc/systemd/system-generators/${generator##*/}" ;;
    esac
done
rm -f /usr/lib/udev/hwdb.bin
# Tests rebuild the initramfs under emulation, where these hooks take half of the time.
(cd /usr/share/initramfs-tools && rm -f hooks/dmsetup hooks/fsck hooks/keymap hooks/resume hooks/thermal \
    scripts/init-top/keymap scripts/local-premount/resume)

python3 -m compileall -q /usr/lib/python3.11
for image in /boot/vmlinuz-*; do
    depmod "${image#*-}"
    update-initramfs -c -k "${image#*-}"
done
