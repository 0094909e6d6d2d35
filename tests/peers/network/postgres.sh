# A PostgreSQL on port 5432 of every address, with TLS, and on a socket in this folder.
set -eu
. ./unpacked.sh
PATH=$(echo "$usr"/lib/postgresql/*/bin):$PATH
initdb --no-sync --auth=trust --username=tester database > /dev/null
echo 'host all all all trust' >> database/pg_hba.conf
(until pg_isready -q -h "$PWD"; do kill -0 $$ && sleep 0.05; done && touch postgres.ready) &
echo 'ssl = on' >> database/postgresql.conf
exec postgres -D database -h '*' -k "$PWD" -c fsync=off -c shared_buffers=8MB \
    -c ssl_cert_file="$PWD/tls/server.pem" -c ssl_key_file="$PWD/tls/server.key"
