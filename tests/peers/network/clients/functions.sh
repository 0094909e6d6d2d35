# What a test's script may use.

# Prints the status of a request, or 000 if none came.
status() { curl -s -o /dev/null -w '%{http_code}\n' "$@" || true; }
with_token() { curl -sS -H "Authorization: Bearer $TOKEN" "$@"; }
resolves() { getent ahostsv4 "$1" > /dev/null && echo yes || echo no; }
address_of() { getent ahostsv4 "$1" | sed -n '1s/ .*//p'; }
# Prints the certificates that HOST:PORT presents, and the name of the first one's issuer.
certificates() { openssl s_client -showcerts -connect "$1" < /dev/null 2> /dev/null; }
issuer() { certificates "$1" | sed -n 's/^issuer=.*CN *= *//p'; }
# These need `borrow_clients`.
aws() { /usr/bin/python3 -m awscli "$@"; }
with_packages() { NODE_PATH=$PYTHONPATH/../node_modules node "$@"; }
