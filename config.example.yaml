# Every setting of config.yaml, which belongs in Habitat's home (~/.anima). The file and each key are optional.
# The keys in effect here have their defaults. To use another, remove the "#" before it and before its section's name.
# A value may use env("KEY"), whole or embedded. Keep passwords in such variables, or in ~/.anima/.env.
# `anima service restart` applies a change.

http:
  # Beyond loopback this needs TLS, which then listens here while plain HTTP stays on 127.0.0.1.
  host: 127.0.0.1
  port: 2658
  # Plain HTTP on `host` too. Only for a network that encrypts by itself, such as WireGuard.
  allow_unencrypted: false
  # A loopback port for a reverse proxy or a tunnel. It answers only to `allowed_hosts`.
  #proxy_port: 2660
  # More names to answer to, exactly. Without a port: on any port.
  #allowed_hosts: [desk.example.test]
  # Pages that may call from a browser, besides the service's own.
  #cors_origins: ["https://app.example.test"]

  tls:
    enabled: false
    port: 2659
    # local, manual or acme. See docs/remote.md.
    mode: local
    # For manual: the chain and its key, in PEM.
    #cert: ~/.anima/desk.pem
    #key: ~/.anima/desk.key
    #acme:
      #email: owner@example.test
      #domains: [desk.example.test]
      # The authority always dials port 80. Choose another only if that one is forwarded to it.
      #challenge_port: 80
      # Let's Encrypt's test server, whose certificates nobody trusts.
      #staging: false
      # Another authority than Let's Encrypt.
      #directory: https://acme.example.test/directory

# PostgreSQL in place of SQLite. See docs/storage.md.
#database:
  #url: postgres://habitat:env("HABITAT_DB_PASSWORD")@localhost/habitat
  # How long a silent service keeps its jobs. See docs/storage.md.
  #lease_seconds: 30

#network:
  # More roots to trust, for the hosts that commands reach and for the ACME server.
  #ca_file: ~/.anima/roots.pem

jail:
  # `full` refuses calls on a machine that has only the reduced jail.
  require: any

vault:
  # How long `anima vault unlock` lasts.
  unlock_minutes: 15

checkpoints:
  # The space for each workspace, in MiB. It holds one copy of its files, and their history. See docs/undo.md.
  max_mb: 4096
  # How long a call's changes can be undone.
  keep_days: 14
  # A larger file is not covered, unless it is git's own.
  max_file_mb: 64

#audit:
  # How many MiB of inputs and outputs are kept. Past it old ones go, the largest first. Commands stay.
  # What a home held before this setting existed is kept until you set it.
  #max_mb: 2048
  # Also removes inputs and outputs, commands included, once they are this old.
  #keep_days: 90
