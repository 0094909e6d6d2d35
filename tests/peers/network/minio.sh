# MinIO on port 9000 over TLS, with STS, or without TLS if the file `plain` exists. Its user `tester` has the key in `s3-key`.
set -eu
mkdir -p objects certs
url=http://127.0.0.1:9000
if [ ! -e plain ]; then
    cp tls/server.pem certs/public.crt
    cp tls/server.key certs/private.key
    url=https://203.0.113.10:9000
fi
export MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD="$(cat s3-key)" MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CI_CD=1
(until curl -fso /dev/null --cacert tls/authority.pem $url/minio/health/cluster; do kill -0 $$ && sleep 0.05 || exit; done
    touch minio.ready) &
exec ./minio server --quiet --address :9000 --certs-dir certs objects
