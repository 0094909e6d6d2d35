# nginx with the servers in the file sites.conf.
set -eu
. ./unpacked.sh
cat > reverse-proxy.conf <<END
daemon off;
master_process off;
pid reverse-proxy.ready;
events {}
http {
    access_log off;
    client_body_temp_path spool; fastcgi_temp_path spool; proxy_temp_path spool;
    scgi_temp_path spool; uwsgi_temp_path spool;
    include sites.conf;
}
END
exec "$usr/sbin/nginx" -p "$PWD" -c reverse-proxy.conf -e stderr
