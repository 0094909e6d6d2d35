"""Each source of a certificate, under both units. The machine has no network but its loopback."""

import json
import os
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path

import owner
from certificates import self_signed
from launchers import Installed
from owner import HANG, SYSTEM_HOME, anima, as_root, status, wait_for
from service import ServiceTest

NAME, AUTHORITY = "desk.test", "acme.test"
LIFETIME_SECONDS = 45


def setUpModule():
    with open("/etc/hosts", "a") as hosts:
        print("127.0.0.1", NAME, AUTHORITY, file=hosts)


def fetch(host, port, path, root, headers={}):
    """Gives the status, the body and the serial number of the server's certificate."""
    connection = HTTPSConnection(host, port, timeout=HANG, context=ssl.create_default_context(cadata=root))
    try:
        connection.request("GET", path, headers=headers)
        serial, response = connection.sock.getpeercert()["serialNumber"], connection.getresponse()
        return response.status, response.read().decode(), serial
    finally:
        connection.close()


def once_it_answers(request):
    def probe():
        try:
            return request()
        except OSError:
            return None

    return wait_for("a server", probe)


class EitherUnit:
    def restart_with(self, tls, more={}):
        http = {"host": "0.0.0.0", "allowed_hosts": [NAME], "tls": {"enabled": True, **tls}}
        owner.configure("config.yaml", json.dumps({"http": http, **more}))
        anima("service", "restart")

    def served(self, root):
        """The serial number of a certificate under which a token passes, and no token does not."""
        self.assertEqual(fetch(NAME, 2659, "/rpc/v1/tools/list", root)[0], 401)
        code, body, serial = fetch(NAME, 2659, "/rpc/v1/tools/list", root, {"Authorization": f"Bearer {self.token}"})
        self.assertEqual(code, 200, body)
        return serial

    def test_the_local_authority_serves_and_outlasts_a_reload(self):
        self.restart_with({"mode": "local"})
        root = (owner.habitat() / "tls/authority.pem").read_text()
        serial = self.served(root)
        anima("service", "reload")
        self.assertEqual(self.served(root), serial)

    def test_the_owners_files_serve(self):
        certificate, key = self_signed(NAME)
        if self.launcher.manager == "--user":
            os.chown(key, owner.UID, owner.UID)
        self.restart_with({"cert": str(certificate), "key": str(key)})
        self.served(certificate.read_text())

    def test_acme_issues_and_renews_without_a_restart(self):
        certificate, key = self_signed(AUTHORITY)
        settings = {
            "listenAddress": "127.0.0.1:14000",
            "managementListenAddress": "127.0.0.1:15000",
            "certificate": str(certificate),
            "privateKey": str(key),
            "httpPort": self.challenge.get("challenge_port", 80),
            "certificateValidityPeriod": LIFETIME_SECONDS,
        }
        Path("/srv/pebble.json").write_text(json.dumps({"pebble": settings}))
        env = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_AUTHZREUSE": "0", "PEBBLE_WFE_NONCEREJECT": "0"}
        pebble = subprocess.Popen(["/usr/bin/pebble", "-config", "/srv/pebble.json"], env=env, stdout=subprocess.DEVNULL)
        self.addCleanup(pebble.wait)
        self.addCleanup(pebble.kill)
        _, root, _ = once_it_answers(lambda: fetch(AUTHORITY, 15000, "/roots/0", certificate.read_text()))

        acme = {"domains": [NAME], "directory": f"https://{AUTHORITY}:14000/dir", **self.challenge}
        self.restart_with({"acme": acme}, {"network": {"ca_file": str(certificate)}})
        first, supervisor = once_it_answers(lambda: self.served(root)), status()["pid"]
        wait_for("the next certificate", lambda: self.served(root) != first)
        self.assertEqual(status()["pid"], supervisor)


class TlsOfTheUserUnit(EitherUnit, ServiceTest):
    launcher = Installed("--user")
    challenge = {"challenge_port": 5002}

    def test_port_80_is_refused_with_the_fix(self):
        acme = {"domains": [NAME], "directory": f"https://{AUTHORITY}:14000/dir"}
        owner.configure("config.yaml", json.dumps({"http": {"tls": {"enabled": True, "acme": acme}}}))
        self.assertIn("or use the system service", anima("service", "restart", status=1).stderr)


class TlsOfTheSystemUnit(EitherUnit, ServiceTest):
    launcher = Installed("--system")
    challenge = {}

    def test_only_the_certifier_can_read_the_authoritys_key(self):
        self.restart_with({"mode": "local"})
        for account, expected in (owner.NAME, 1), ("anima-gateway", 1), ("anima-certifier", 0):
            as_root("head", "-c0", SYSTEM_HOME / "tls/authority.key", user=account, status=expected)
