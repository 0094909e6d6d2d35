# An ACME authority at https://listed.example.test:14000/dir, which checks challenges on port 80.
# Its certificates last for as many seconds as the file `lifetime` says. Its root, new at each start, is in pebble.ready.
set -eu
. ./unpacked.sh
cat > pebble.json <<END
{"pebble": {
    "listenAddress": "203.0.113.11:14000", "managementListenAddress": "203.0.113.11:15000",
    "certificate": "tls/server.pem", "privateKey": "tls/server.key",
    "httpPort": 80, "tlsPort": 443, "certificateValidityPeriod": $(cat lifetime)
}}
END
for _ in $(seq 600); do
    if curl -fs --cacert tls/authority.pem https://listed.example.test:15000/roots/0 -o pebble.root; then
        mv pebble.root pebble.ready
        break
    fi
    sleep 0.1
done &
export PEBBLE_VA_NOSLEEP=1 PEBBLE_AUTHZREUSE=0 PEBBLE_WFE_NONCEREJECT=0
exec "$usr/bin/pebble" -config pebble.json > pebble.log
