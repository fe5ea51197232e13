#!/bin/sh
# Starts SeaweedFS with one key and one bucket. Its master, volume server and filer ask for no key, so they stay on loopback.
set -eu
AWS_ACCESS_KEY_ID=$(cat /etc/crossdock/s3.access-key)
AWS_SECRET_ACCESS_KEY=$(cat /etc/crossdock/s3.secret-key)
export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY

until wget -q -O /dev/null http://127.0.0.1:8888/buckets/crossdock/ 2>/dev/null; do
  sleep 1
  echo s3.bucket.create -name crossdock | weed shell -master=127.0.0.1:9333 || true
done &

exec weed -logtostderr server -dir=/data -ip=127.0.0.1 -master.telemetry=false \
  -master.volumeSizeLimitMB=1024 -volume.max=0 \
  -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0 -s3.iam=false \
  -s3.cert.file=/etc/crossdock/tls.crt -s3.key.file=/etc/crossdock/tls.key "$@"
