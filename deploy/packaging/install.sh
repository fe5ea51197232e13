#!/bin/sh
# For deploy/Dockerfile: `uv pip install` into /opt/crossdock, at the versions that the tests run with.
# uv itself stays in the build's cache, out of the image.
set -eu
cd "$(dirname "$0")"
lock=requirements-dev.txt
wanted=$(grep '^uv==' $lock)
uv=/var/cache/build/$wanted-$(uname -m)
if [ ! -d "$uv" ]; then
  fresh=$(mktemp -d /var/cache/build/new.XXXXXX)
  python3 -m pip install --quiet --no-cache-dir --target "$fresh" "$wanted"
  mv -T "$fresh" "$uv" || [ -d "$uv" ] # Stages are built side by side.
fi

[ -d /opt/crossdock ] || python3 -m venv --without-pip /opt/crossdock
export SSL_CERT_FILE="${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
"$uv/bin/uv" pip install --quiet --python /opt/crossdock/bin/python --cache-dir /var/cache/build/uv --link-mode copy \
  --constraints $lock --build-constraints $lock "$@"
# uv's own compiling would rewrite the files of the layers below.
/opt/crossdock/bin/python -m compileall -qq -j 0 /opt/crossdock/lib
