#!/bin/sh
# Installs those of the named Debian packages that this machine lacks, and says so first.
set -eu
if ! command -v dpkg-query > /dev/null; then
    echo "The set-up needs Debian 12 or 13, for these packages: $*" >&2
    exit 1
fi
# shellcheck disable=SC2016
present=$(dpkg-query --show --showformat='${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' | tr ', ' '\n')
missing=
for package; do
    echo "$present" | grep -qxF "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "==> Installing from Debian${sudo:+, with sudo}:$missing"
quietly="$(dirname "$0")/quietly.sh"
# A broken third-party source must not stop the set-up; if Debian's own is out of reach, the install says so.
sh "$quietly" $sudo apt-get update -qq || true
case "$missing " in
    *" docker-registry "*)
        # Its package would start a registry on every interface. The lab starts its own, on loopback.
        echo "    docker-registry.service is masked; \`systemctl unmask\` undoes that."
        $sudo mkdir -p /etc/systemd/system
        $sudo ln -sfn /dev/null /etc/systemd/system/docker-registry.service
        ;;
esac
# shellcheck disable=SC2086
sh "$quietly" $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing
