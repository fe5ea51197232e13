#!/bin/sh
# Runs as root before all else: makes the credentials that are missing, and gives each volume to its container's user.
# Its arguments are those of `crossdock credentials`.
set -eu
crossdock credentials /credentials --public-name "$PUBLIC_NAME" "$@"
cp -p /credentials/postgres/superuser.password /credentials/backup/

for folder in /credentials/* /data/*; do
  case ${folder##*/} in
    authority) owner=0:0 ;;
    postgres) owner=999:999 ;;
    grafana) owner=472:0 ;;
    prometheus) owner=65534:65534 ;;
    *) owner=10001:10001 ;;
  esac
  chown "$owner" "$folder"
  chmod 700 "$folder"
  case $folder in /credentials/*) chown -R "$owner" "$folder" ;; esac
done
