#!/bin/bash
# build.sh FOLDER: makes a small Debian with systemd, as FOLDER/disk.img, vmlinuz and initrd.img.
# Once booted it reaches no network, so whatever a test installs must be in its /srv/packages.
set -euo pipefail
folder=$1
root=$folder/root

# Runs inside the new system.
furnish() {
    export DEBIAN_FRONTEND=noninteractive
    # No service may start here, on the machine that builds.
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    # Under emulation, unpacking a full initramfs would double the time that a boot takes.
    mkdir -p /etc/initramfs-tools/conf.d
    printf 'MODULES=list\nCOMPRESS=gzip\n' >/etc/initramfs-tools/conf.d/small
    printf '%s\n' virtio_pci virtio_blk ext4 >/etc/initramfs-tools/modules

    dpkg --add-architecture i386
    apt-get update -q
    apt-get install -qy --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold \
        linux-image-cloud-amd64 systemd-sysv udev dbus dbus-user-session libpam-systemd \
        qemu-guest-agent openssh-server sudo opendoas python3 nginx ufw cron procps iproute2 \
        curl less nano whiptail apt-utils

    # A program of a 32-bit system, for this 64-bit kernel.
    (cd /tmp && apt-get download -q busybox-static:i386 && dpkg -x busybox-static_*.deb /opt/i386)
    dpkg --remove-architecture i386

    # Version 1 of `greeter` is installed and its conffile edited, so the upgrade to 2 asks.
    mkdir /srv/packages
    cd /srv/packages
    for version in 1 2; do
        mkdir -p /tmp/greeter/{DEBIAN,etc}
        printf '%s\n' 'Package: greeter' "Version: $version" 'Architecture: all' \
            'Maintainer: root' 'Description: holds one conffile' >/tmp/greeter/DEBIAN/control
        echo /etc/greeter.conf >/tmp/greeter/DEBIAN/conffiles
        echo "greeting = version $version" >/tmp/greeter/etc/greeter.conf
        dpkg-deb --build /tmp/greeter .
    done
    dpkg --install greeter_1_all.deb
    echo 'greeting = edited' >/etc/greeter.conf
    apt-ftparchive packages . >Packages
    echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list
    apt-get clean
    apt-get update -q

    echo 'permit :sudo' >/etc/doas.conf
    echo booted >/etc/hostname
    echo '127.0.0.1 localhost booted' >/etc/hosts
    echo '/dev/vda / ext4 defaults 0 1' >/etc/fstab
    printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\n' >/etc/systemd/network/qemu.network
    systemctl enable systemd-networkd
    # The timers would fire in the middle of a test, when the clock is set.
    systemctl mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer \
        dpkg-db-backup.timer e2scrub_all.timer fstrim.timer
    rm -r /usr/sbin/policy-rc.d /tmp/*
}

rm -rf "$root"
mkdir -p "$root"
debootstrap --variant=minbase bookworm "$root"
chroot "$root" /bin/bash -euc "$(declare -f furnish); furnish"
cp "$root"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$root"/boot/initrd.img-* "$folder/initrd.img"
mke2fs -qF -t ext4 -d "$root" "$folder/disk.img" 2G
rm -rf "$root"
