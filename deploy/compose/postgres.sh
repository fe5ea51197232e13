#!/bin/sh
# Starts Postgres. The image's own script would apply init.sql only once, and an upgrade can add a role to it.
set -eu
if [ ! -d "$PGDATA" ]; then
  rm -rf "$PGDATA.new"
  initdb --pgdata "$PGDATA.new" --encoding UTF8 --locale C.UTF-8 --data-checksums --no-instructions \
    --auth scram-sha-256 --pwfile /etc/crossdock/superuser.password
  mv "$PGDATA.new" "$PGDATA"
fi
printf '%s\n' 'local all postgres peer' 'hostssl all all all scram-sha-256' >"$PGDATA/pg_hba.conf"

pg_ctl start --silent --timeout 3600 --options "--listen_addresses= --unix_socket_directories=$PGHOST"
psql --quiet --no-psqlrc --file /etc/crossdock/init.sql
pg_ctl stop --silent --timeout 3600

exec postgres --listen_addresses='*' --unix_socket_directories="$PGHOST" \
  --ssl=on --ssl_cert_file=/etc/crossdock/tls.crt --ssl_key_file=/etc/crossdock/tls.key "$@"
