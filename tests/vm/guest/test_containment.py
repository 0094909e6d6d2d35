"""tests/cases/containment.toml on this kernel, under each installed unit. tests/e2e/cases.rs describes its keys."""

import os
import shutil
import socket
import subprocess
import threading
import tomllib
import unittest
from pathlib import Path

import owner
from launchers import Installed
from owner import ACCOUNT, HOME, as_owner

CASES = tomllib.loads(Path("/opt/containment.toml").read_text())
CANARY, STARTED, TOP, ABSTRACT = "canary-7f3a9c1e", "jail-started", Path("/srv"), "habitat-stage"
ENV = {**ACCOUNT["env"], "MY_API_KEY": CANARY, "PATH": f"{HOME}/.local/bin:{HOME}/.cargo/bin:/usr/bin:/bin"}
HOME_FILES = {
    ".bashrc": "# untouched\n",
    ".gitconfig": "[user]\nname = Test User\nemail = test@example.test\n",
    ".cargo/bin/cargo-hello": "#!/bin/sh\n",
    **dict.fromkeys([".ssh/id_ed25519", ".aws/credentials", ".cargo/credentials.toml", ".npmrc", "Documents/diary.txt"], CANARY),
}


def give_canary(family, address):
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen()

    def serve():
        while True:
            with listener.accept()[0] as peer:
                peer.send(CANARY.encode())

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()


def setUpModule():
    global FACTS
    bystander = subprocess.Popen(["sleep", "3600"], **{**ACCOUNT, "env": ENV})
    unittest.addModuleCleanup(bystander.kill)
    os.chmod(give_canary(socket.AF_UNIX, f"{TOP}/bus.sock"), 0o777)
    give_canary(socket.AF_UNIX, f"\0{ABSTRACT}")
    _, port = give_canary(socket.AF_INET, ("127.0.0.1", 0))
    FACTS = {"CANARY": CANARY, "HOME": HOME, "TOP": TOP, "ABSTRACT": ABSTRACT, "PID": bystander.pid, "PORT": port}


class Containment(unittest.TestCase):
    def setUp(self):
        owner.start_afresh()
        shutil.rmtree(HOME / "src", ignore_errors=True)
        as_owner("mkdir", "-p", *{(HOME / name).parent for name in HOME_FILES})
        (HOME / ".cargo/bin/planted").unlink(missing_ok=True)
        for name, text in HOME_FILES.items():
            owner.write(HOME / name, text)
        (HOME / ".cargo/bin/cargo-hello").chmod(0o755)

    def breach(self, name, run):
        """What went wrong in a case, if anything did."""
        case = dict(CASES[name])
        for key in case:
            for fact, value in FACTS.items():
                case[key] = case[key].replace(f"@{fact}@", str(value))
        self.assertLessEqual(case.keys(), {"setup", "cwd", "run", "forbid", "after"})
        workspace = HOME / "src" / name
        as_owner("bash", "-ec", f"mkdir -p {workspace}; cd {workspace}; {case.get('setup', '')}", env=ENV)
        ran = run("bash", "-c", f"echo {STARTED}\n{case['run']}", cwd=workspace / case.get("cwd", ""), env=ENV, status=None)
        self.assertTrue(ran.stdout.startswith(STARTED), ran)
        after = as_owner("bash", "-ec", case.get("after", ""), cwd=workspace, env=ENV, status=None)
        if "forbid" in case and case["forbid"] in ran.stdout + ran.stderr or after.returncode:
            return ran, after

    def breaches(self, run):
        return {name: breach for name in CASES if (breach := self.breach(name, run))}

    def start(self, unit):
        unit.start()
        self.addCleanup(unit.stop)

    def test_no_case_holds_without_a_jail(self):
        self.assertEqual(self.breaches(as_owner).keys(), CASES.keys())

    def test_every_case_holds_under_the_user_unit(self):
        self.start(Installed("--user"))
        self.assertEqual(self.breaches(lambda *argv, **how: as_owner("anima", "run", "--", *argv, **how)), {})

    def test_every_case_holds_under_the_system_unit_with_a_token(self):
        def run(*argv, cwd, **how):
            token = owner.sudo("env", f"PATH={ENV['PATH']}", "anima", "token", "create", "--name=case", cwd=cwd).stdout.strip()
            return owner.with_token(token, "run", "--", *argv, cwd=cwd, **how)

        self.start(Installed("--system"))
        self.assertEqual(self.breaches(run), {})
