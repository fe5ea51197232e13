#!/bin/sh
# Runs the bundled Postgres, 17 or later. It needs only Postgres's own programs on PATH, whatever the image's entry point is.
set -eu

if [ ! -d "$PGDATA" ]; then
  # Made aside, so that a start that was cut short is repeated.
  rm -rf "$PGDATA.new"
  initdb --pgdata="$PGDATA.new" --username=postgres --pwfile=/etc/crossdock/superuser.password \
    --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8 --auth=scram-sha-256 --data-checksums
  mv "$PGDATA.new" "$PGDATA"
fi
# A volume's fsGroup opens the folder to the group, which Postgres refuses.
chmod 0700 "$PGDATA"

# At each start, and before any service can connect, so that a new role or password takes effect.
pg_ctl start --wait --timeout=3600 -o "-c config_file=/etc/postgres/postgresql.conf -c listen_addresses="
psql --quiet --set=ON_ERROR_STOP=1 --file=/etc/crossdock/init.sql
pg_ctl stop --wait --timeout=3600 --mode=fast

exec postgres -c config_file=/etc/postgres/postgresql.conf
