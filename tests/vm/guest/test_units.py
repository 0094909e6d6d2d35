"""The two units: from the package, and from a program that lies elsewhere."""

import hashlib
import json
import os
import pwd
import shutil
import signal
import ssl
import subprocess
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import launchers
import owner
from certificates import self_signed
from launchers import Installed
from owner import HOME, PACKAGE, SYSTEM_HOME, WORKSPACE, anima, as_owner, as_root, status, sudo, wait_for
from service import ServiceTest

VALUE = "hunter2-5c1d0e9b7a"
KEY = SYSTEM_HOME / "vault/agent-machine.key"


def processes():
    return json.loads(anima("ps", "--json").stdout)


def pid_of(role):
    return next((one["pid"] for one in processes() if one["role"] == role), None)


def kernels_view(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


class Upstream(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"real" if self.headers["Authorization"] == f"Bearer {VALUE}" else b"other")

    def log_message(self, *_):
        pass


def serve_tls(name):
    """Gives the port and the certificate of a server on loopback."""
    certificate, key = self_signed(name)
    server, context = HTTPServer(("127.0.0.1", 0), Upstream), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port, certificate.read_text()


class EitherUnit:
    @classmethod
    def setUpClass(cls):
        cls.ports = {}
        for name in "trusted.test", "unknown.test":
            cls.ports[name], certificate = serve_tls(name)
            if name == "trusted.test":
                Path("/etc/ssl/certs/ca-certificates.crt").write_text(certificate)
        super().setUpClass()
        anima("vault", "add", "demo", input=VALUE)

    def assert_works(self):
        """A call with a secret, over HTTP."""
        answer = self.shell('echo "$T"; printf %s "$T" | sha256sum', secrets=[{"id": "demo", "env_name": "T"}])
        self.assert_prints(answer, f"***\n{hashlib.sha256(VALUE.encode()).hexdigest()}  -\n")

    def drop_in(self, text):
        """Gives the function that takes it away again."""
        folder = "/etc/systemd/system" if self.launcher.manager == "--system" else HOME / ".config/systemd/user"
        path = Path(folder) / "anima.service.d/test.conf"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"[Service]\n{text}\n")
        self.launcher.run("systemctl", self.launcher.manager, "daemon-reload")

        def remove():
            path.unlink()
            self.launcher.run("systemctl", self.launcher.manager, "daemon-reload")
            anima("service", "restart")

        return remove

    def test_a_call_with_a_secret_works(self):
        self.assert_works()

    def test_a_brokered_secret_reaches_only_a_host_that_the_system_trusts(self):
        rules = [{"host": name, "connect": f"127.0.0.1:{port}"} for name, port in self.ports.items()]
        profiles = (owner.habitat() / "profiles.yaml").read_text()
        owner.configure("profiles.yaml", profiles + f"  default: {json.dumps({'network': {'allow': rules}})}\n")
        self.addCleanup(owner.configure, "profiles.yaml", profiles)
        anima("vault", "add", "api", "--host=trusted.test", "--host=unknown.test", input=VALUE)
        script = f'test "$T" != {VALUE} && curl -sf -H "Authorization: Bearer $T" https://'
        secrets = [{"id": "api", "env_name": "T"}]
        self.assert_prints(self.shell(script + "trusted.test", secrets=secrets), "real")
        self.assert_fails(self.shell(script + "unknown.test", secrets=secrets), "certificate")

    def test_systemd_accepts_the_unit_and_knows_the_supervisor(self):
        ran = self.launcher.run("systemd-analyze", self.launcher.manager, "--man=no", "verify", "anima.service")
        self.assertEqual(ran.stdout + ran.stderr, "")
        self.assertEqual(self.launcher.systemctl("is-enabled"), "enabled")
        self.assertEqual((int(self.launcher.show("MainPID")), self.launcher.show("Type")), (status()["pid"], "notify"))
        self.assertIn("anima: vault-keeper", self.launcher.systemctl("status"))
        self.assertIn("supervisor: ready at http://127.0.0.1:2658\n", self.launcher.journal("--priority=info..info"))

    def test_the_service_commands_drive_the_unit(self):
        anima("service", "stop")
        self.assertEqual((self.launcher.show("ActiveState"), self.launcher.show("Result")), ("inactive", "success"))
        anima("service", "status", status=3)
        self.assertIn("http.port", anima("service", "start", "--port", "1234", status=1).stderr)
        anima("service", "start")
        self.assertEqual((self.launcher.show("ActiveState"), status()["unit"]), ("active", self.launcher.manager[2:]))
        self.assert_works()

    def test_stopping_lets_a_call_end(self):
        script = "echo up; sleep 4; echo done"
        command = ["env", f"FREEANIMA_TOKEN={self.token}", "anima", "run", "--", "bash", "-c", script]
        with subprocess.Popen(command, cwd=WORKSPACE, stdout=subprocess.PIPE, text=True, **owner.ACCOUNT) as call:
            self.assertEqual(call.stdout.readline(), "up\n")
            self.launcher.systemctl("restart")
            self.assertEqual((call.stdout.read(), call.wait()), ("done\n", 0))

    def test_each_killed_child_comes_back(self):
        supervisor = status()["pid"]
        for role in "gateway", "warden", "vault-keeper", "runner":
            victim = pid_of(role)
            os.kill(victim, signal.SIGKILL)
            wait_for(f"another {role}", lambda: pid_of(role) not in (None, victim))
            wait_for("the runners", lambda: status().get("ready_runners") == 4)
            self.assert_works()
            self.assertIn(f"the {role} ({victim}) was killed by SIGKILL", self.launcher.journal("--priority=warning"))
        self.assertEqual(status()["pid"], supervisor)

    def test_a_killed_supervisor_comes_back_and_leaves_nothing_behind(self):
        before = processes()
        os.kill(before[0]["pid"], signal.SIGKILL)
        launchers.ready(other_than=before[0]["pid"])
        self.assertEqual([one for one in before if Path(f"/proc/{one['pid']}").exists()], [])
        self.assert_works()

    def test_the_watchdog_replaces_a_stuck_supervisor_and_not_an_idle_one(self):
        self.addCleanup(self.drop_in("WatchdogSec=9"))
        anima("service", "restart")
        supervisor = status()["pid"]
        as_root("sleep", "20")
        self.assertEqual(status()["pid"], supervisor)
        os.kill(supervisor, signal.SIGSTOP)
        wait_for("the supervisor to go", lambda: not Path(f"/proc/{supervisor}").exists())
        launchers.ready(other_than=supervisor)
        self.assert_works()

    def test_a_reload_applies_good_settings_and_no_others_and_keeps_processes(self):
        def probe():
            curl = "curl -so /dev/null -w %{http_code} -H Host:box.test 127.0.0.1:2658/rpc/v1/health/probe"
            return as_root(*curl.split()).stdout

        process, supervisor = self.background("echo up; sleep 600"), status()["pid"]
        self.addCleanup((owner.habitat() / "config.yaml").unlink)
        owner.configure("config.yaml", "http: {allowed_hosts: [box.test], port: none}")
        self.launcher.systemctl("reload", status=1)
        self.assertEqual(probe(), "403")
        owner.configure("config.yaml", "http: {allowed_hosts: [box.test]}")
        self.launcher.systemctl("reload")
        self.assertEqual((probe(), status()["pid"]), ("200", supervisor))
        self.await_output(process, "up")

    def test_the_console_starts_a_browser_but_never_as_root(self):
        browser, opened = Path("/srv/browser"), Path("/tmp/opened")
        browser.write_text(f"#!/bin/sh\ntouch {opened}")
        browser.chmod(0o755)
        self.addCleanup(opened.unlink, missing_ok=True)
        self.assertIn("/web/#code=", self.launcher.run("env", f"BROWSER={browser}", "anima", "console").stdout)
        anima("console", "--extension", HOME / "extension")
        self.assertEqual((HOME / "extension/manifest.json").stat().st_uid, owner.UID)
        shutil.rmtree(HOME / "extension")
        if self.launcher.manager == "--user":
            wait_for("the browser", opened.exists)
        else:
            self.assertEqual([opened.exists(), (SYSTEM_HOME / "run/console.html").exists()], [False, False])

    def test_reinstalling_keeps_the_data_and_removing_leaves_it(self):
        supervisor = status()["pid"]
        as_root("dpkg", "--install", PACKAGE)
        launchers.ready(other_than=supervisor)
        self.assert_works()
        self.launcher.start()
        self.assert_works()

        data = [owner.habitat() / name for name in ("vault/agent-machine.key", "store/habitat.db")]
        as_root("dpkg", "--remove", "anima")
        self.assertFalse(Path("/usr/bin/anima").exists())
        as_root("pgrep", "^anima", status=1)
        self.assertTrue(all(path.exists() for path in data))
        as_root("dpkg", "--install", PACKAGE)
        self.assert_works()

        as_root("dpkg", "--purge", "anima")
        as_root("dpkg", "--install", PACKAGE)
        self.launcher.start()
        self.assert_works()
        anima("audit", "verify")


class UserUnit(EitherUnit, ServiceTest):
    launcher = Installed("--user")

    def test_a_command_starts_the_unit_and_no_second_service(self):
        anima("service", "stop")
        self.assertEqual(owner.jailed("echo ran").stdout, "ran\n")
        self.assertEqual(int(self.launcher.show("MainPID")), status()["pid"])

    def test_the_owners_own_shell_can_read_the_key(self):
        as_owner("cp", HOME / ".anima/vault/agent-machine.key", "/dev/null")


class SystemUnit(EitherUnit, ServiceTest):
    launcher = Installed("--system")

    def test_each_role_has_its_account_and_no_capability(self):
        accounts = {"gateway": "anima-gateway", "warden": "anima-warden", "vault-keeper": "anima-vault", "runner": owner.NAME}
        for role, name in accounts.items():
            view, account = kernels_view(pid_of(role)), pwd.getpwnam(name)
            self.assertEqual((set(view["Uid"]), set(view["Gid"])), ({str(account.pw_uid)}, {str(account.pw_gid)}), role)
            self.assertNotIn("0", view["Groups"])
            for kind in "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb":
                self.assertEqual(int(view[kind][0], 16), 0, (role, kind))
        self.assertEqual(len({pwd.getpwnam(name).pw_uid for name in accounts.values()} - {0}), 4)
        self.assertEqual(set(kernels_view(status()["pid"])["Uid"]), {"0"})
        self.assert_prints(self.shell("touch made; id -un; echo $HOME $USER"), f"owner\n{HOME} owner\n")
        self.assertEqual((WORKSPACE / "made").stat().st_uid, owner.UID)

    def test_the_owners_own_shell_cannot_read_the_key_the_store_or_a_role(self):
        files = [KEY, SYSTEM_HOME / "store/habitat.db", SYSTEM_HOME / "run/control.token"]
        files += [f"/proc/{pid_of(role)}/mem" for role in ("supervisor", "vault-keeper", "warden", "gateway", "runner")]
        for path in files:
            self.assertIn("Permission denied", as_owner("head", "-c0", path, status=1).stderr)
            as_root("head", "-c0", path)
        self.assertIn("Permission denied", as_owner("tee", "-a", SYSTEM_HOME / "profiles.yaml", status=1).stderr)
        for account, status_ in ("anima-gateway", 1), ("anima-warden", 1), ("anima-vault", 0):
            as_root("head", "-c0", KEY, user=account, status=status_)

    def test_the_owners_commands_need_root(self):
        for command in "vault get demo", "token create --name=x", "service stop", "approvals list", "console":
            self.assertIn("use sudo", owner.with_token(self.token, *command.split(), status=1).stderr)
        self.assertEqual(anima("vault", "get", "demo").stdout.strip(), VALUE)

    def test_run_and_mcp_need_a_token(self):
        self.assertIn("needs a token", as_owner("anima", "run", "--", "true", status=125).stderr)
        self.assertIn("needs a token", as_owner("anima", "mcp", status=1).stderr)
        self.assertEqual(owner.with_token(self.token, "run", "--secret=T=demo", "--", "printenv", "T").stdout, "***\n")

        client = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}
        call = {"name": "terminal_run", "arguments": {"command": "id -un"}}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(["env", f"FREEANIMA_TOKEN={self.token}", "anima", "mcp"], **pipes, **owner.ACCOUNT) as server:
            for number, (method, params) in enumerate([("initialize", client), ("tools/call", call)]):
                print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=server.stdin)
                answer = json.loads(server.stdout.readline())
        self.assertEqual(answer["result"]["content"][0]["text"].strip(), owner.NAME)

    def test_root_leaves_no_file_of_its_own_among_the_owners(self):
        self.assert_works()
        anima("mcp", "install", "codex")
        self.assertEqual((HOME / ".codex/config.toml").stat().st_uid, owner.UID)
        self.assertIn(str(WORKSPACE), as_owner("anima", "workspace", "list").stdout)

    def test_the_user_library_unlocks_for_root(self):
        anima("vault", "unlock", input="a long master password\n")
        self.addCleanup(anima, "vault", "lock")
        anima("vault", "add", "bank", "--library=user", input=VALUE)
        self.assertEqual(anima("run", "--secret=T=bank", "--", "bash", "-c", "echo ${#T}").stdout, f"{len(VALUE)}\n")

    def test_a_restore_is_handed_to_the_accounts(self):
        anima("backup", "/root/backup", input="a passphrase\n")
        anima("service", "stop")
        anima("restore", "--replace", "/root/backup", input="a passphrase\n")
        anima("service", "start")
        self.assert_works()
        self.assertEqual(KEY.owner(), "anima-vault")

    def test_the_key_may_be_an_encrypted_credential(self):
        sealed, key = "/etc/anima-machine-key.cred", KEY.read_bytes()
        as_root("systemd-creds", "encrypt", "--name=anima-machine-key", KEY, sealed)
        self.addCleanup(self.drop_in(f"LoadCredentialEncrypted=anima-machine-key:{sealed}"))
        self.assertIn("is there too", anima("service", "restart", status=1).stderr)
        self.addCleanup(as_root, "mv", "/root/key", KEY)
        as_root("mv", KEY, "/root/key")
        anima("service", "restart")
        self.assert_works()
        self.assertIn("systemd credential", anima("vault", "rotate-key", status=1).stderr)
        self.assert_works()
        credential = Path(f"/proc/{status()['pid']}/root/run/credentials/anima.service/anima-machine-key")
        self.assertEqual((credential.read_bytes(), KEY.exists()), (key, False))
        self.assertEqual((credential.owner(), credential.stat().st_mode & 0o077), ("root", 0))


class FromAWorkTree(unittest.TestCase):
    def setUp(self):
        owner.start_afresh()
        self.program = WORKSPACE / "anima"
        as_owner("cp", "/usr/bin/anima", self.program)

    def assert_runs_a_copy(self, unit, copy):
        unit.start()
        self.program.unlink()
        unit.program = copy
        self.addCleanup(unit.stop)
        unit.systemctl("restart")
        self.assertEqual(Path(f"/proc/{status()['pid']}/exe").resolve(), copy)
        self.assertEqual((owner.jailed("echo ran").stdout, status()["has_cgroups"]), ("ran\n", True))

    def test_the_user_unit_runs_a_copy_that_no_jail_sees(self):
        copy = HOME / ".anima/bin/anima"
        self.assert_runs_a_copy(Installed("--user", self.program), copy)
        owner.jailed(f"test -e {copy}", status=1)
        self.doCleanups()
        self.assertEqual([copy.exists(), (HOME / ".config/systemd/user/anima.service").exists()], [False, False])
        self.assertEqual((status()["running"], (HOME / ".anima/store/habitat.db").exists()), (False, True))

    def test_the_system_unit_runs_a_copy_of_roots(self):
        copy = Path("/usr/local/bin/anima")
        self.assertIn("use sudo", as_owner(self.program, "service", "install", "--system", status=1).stderr)
        for name, words in ("root", "cannot be root"), ("stranger", "no account"):
            self.assertIn(words, sudo(self.program, "service", "install", "--system", "--owner", name, status=1).stderr)
        self.addCleanup(copy.unlink)
        self.assert_runs_a_copy(Installed("--system", self.program), copy)
        self.assertEqual((copy.owner(), copy.stat().st_mode & 0o777), ("root", 0o755))
        self.doCleanups()
        self.assertEqual([KEY.exists(), Path("/etc/systemd/system/anima.service").exists()], [True, False])

    def test_doctor_installs_a_profile_where_apparmor_restricts_namespaces(self):
        """This kernel has no such restriction, so the setting and the parser are stand-ins."""
        folder, parser = Path("/etc/apparmor.d"), Path("/usr/sbin/apparmor_parser")
        self.addCleanup(shutil.rmtree, folder)
        self.addCleanup(parser.unlink)
        parser.touch(0o755)
        setting = "mount -t tmpfs none /proc/sys/kernel; echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns"

        def check(*flags):
            ran = sudo("unshare", "--mount", "sh", "-ec", f'{setting}; exec "$@"', "sh", self.program, "doctor", "--json", *flags)
            return next(one for one in json.loads(ran.stdout) if one["name"] == "apparmor")

        self.assertIn(f"sudo {self.program} doctor --fix", check()["fix"])
        parser.write_text("#!/bin/sh\necho too old >&2; exit 1")
        self.assertIn("too old", check("--fix")["detail"])
        self.assertEqual(list(folder.iterdir()), [])
        parser.write_text('#!/bin/sh\ncp "$2" /tmp/loaded')
        self.assertEqual([check("--fix")["state"], check()["state"]], ["ok", "ok"])
        self.assertIn(f'"{self.program}" flags=(unconfined) {{\n  userns,', Path("/tmp/loaded").read_text())
