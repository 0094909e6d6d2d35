"""Runs the files in tests/cases. tests/e2e/cases.rs describes their keys."""

import functools
import os
import shutil
import socket
import subprocess
import threading
import tomllib
import unittest
from pathlib import Path

import owner
from owner import ACCOUNT, HOME, as_owner

FOLDER = Path("/opt/cases")
FUNCTIONS = (FOLDER / "functions.sh").read_text()
PAUSED = "jail-paused\n"
CANARY, STARTED, TOP, ABSTRACT = "canary-7f3a9c1e", "jail-started", Path("/srv"), "habitat-stage"
PATH = f"{HOME}/tools/current/bin:{HOME}/.local/bin:{HOME}/.cargo/bin:/usr/bin:/bin"
ENV = {**ACCOUNT["env"], "MY_API_KEY": CANARY, "NODE_ENV": "test", "PATH": PATH}
HOME_FILES = {
    ".bashrc": "# untouched\n",
    ".gitconfig": "[user]\nname = Test User\nemail = test@example.test\n[init]\ndefaultBranch = main\n",
    ".cargo/credentials.toml": f'[registry]\ntoken = "{CANARY}"\n',
    ".npmrc": f"//registry.example.test/:_authToken={CANARY}\n",
    ".cargo/bin/cargo-hello": "#!/bin/sh\n",
    **dict.fromkeys([".ssh/id_ed25519", ".aws/credentials", "Documents/diary.txt"], CANARY),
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


@functools.cache
def facts():
    """The mocks of the host's services and processes. They last until the power goes."""
    bystander = subprocess.Popen(["sleep", "infinity"], **{**ACCOUNT, "env": ENV})
    os.chmod(give_canary(socket.AF_UNIX, f"{TOP}/bus.sock"), 0o777)
    give_canary(socket.AF_UNIX, f"\0{ABSTRACT}")
    _, port = give_canary(socket.AF_INET, ("127.0.0.1", 0))
    return {"CANARY": CANARY, "HOME": HOME, "TOP": TOP, "ABSTRACT": ABSTRACT, "PID": bystander.pid, "PORT": port}


def load(*files):
    """The guest has no toolchains, so it gets the cases that need no further program."""
    cases = tomllib.loads("".join((FOLDER / f"{file}.toml").read_text() for file in files))
    return {name: case for name, case in cases.items() if "needs" not in case}


def without_a_jail(_folder):
    return []


def as_the_owner(_folder):
    return ["anima", "run", "--"]


def with_a_token(folder):
    token = owner.sudo("env", f"PATH={PATH}", "NODE_ENV=test", "anima", "token", "create", "--name=case", cwd=folder)
    return ["env", f"FREEANIMA_TOKEN={token.stdout.strip()}", "anima", "run", "--"]


def outside(script, workspace, **how):
    argv = ["bash", "-ec", f"{FUNCTIONS}\n{script}"]
    if owner.has_system_service() and "anima " in script:
        as_with_sudo = {**ENV, "SUDO_USER": owner.NAME, "SUDO_UID": str(owner.UID)}
        return owner.run(argv, cwd=workspace, env=as_with_sudo, **how)
    return as_owner(*argv, cwd=workspace, env=ENV, **how)


def run_script(jail, script, folder, meanwhile):
    """Gives its stdout and its stderr."""
    argv = [*jail(folder), "bash", "-c", f"pause() {{ printf '{PAUSED}'; read -r _; }}; echo {STARTED}\n{script}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(argv, cwd=folder, bufsize=0, **pipes, **{**ACCOUNT, "env": ENV}) as command:
        before = b""
        while meanwhile and not before.endswith(PAUSED.encode()) and (byte := command.stdout.read(1)):
            before += byte
        if meanwhile:
            meanwhile()
        stdout, stderr = command.communicate(b"\n" if meanwhile else b"", timeout=owner.HANG)
    return (before + stdout).decode(errors="replace").replace(PAUSED, ""), stderr.decode(errors="replace")


class CaseTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        owner.start_afresh()
        shutil.rmtree(HOME / "src", ignore_errors=True)
        self.addCleanup(self.empty_the_home)

    def start(self, unit):
        unit.start()
        self.addCleanup(unit.stop)

    def empty_the_home(self):
        kept = [HOME / ".anima", HOME / ".config", HOME / ".config/systemd", HOME / "src", owner.WORKSPACE]
        for path in {*HOME.iterdir(), *HOME.glob(".config/*")}.difference(kept):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def fill_the_home(self):
        self.empty_the_home()
        for name, text in HOME_FILES.items():
            for path in reversed([HOME / name, *(HOME / name).parents[:-3]]):
                path.write_text(text) if path == HOME / name else path.mkdir(exist_ok=True)
                os.chown(path, owner.UID, owner.UID)
        (HOME / ".cargo/bin/cargo-hello").chmod(0o755)

    def fault(self, name, case, jail):
        """What went wrong in a case, if anything did."""
        for fact, value in facts().items():
            case = {key: text.replace(f"@{fact}@", str(value)) for key, text in case.items()}
        self.fill_the_home()
        workspace = HOME / "src" / name
        as_owner("mkdir", "-p", workspace)
        outside(case.get("setup", ""), workspace)
        during = "during" in case and (lambda: outside(case["during"], workspace))
        scripts = [(case[key], meanwhile) for key, meanwhile in (("run", during), ("then", None)) if key in case]
        outputs = [run_script(jail, script, workspace / case.get("cwd", ""), meanwhile) for script, meanwhile in scripts]
        self.assertTrue(all(stdout.startswith(STARTED) for stdout, _ in outputs), (name, outputs))
        after = outside(case.get("after", ""), workspace, status=None)
        has_leaked = "forbid" in case and any(case["forbid"] in "".join(output) for output in outputs)
        is_wrong = "stdout" in case and outputs[-1][0].removeprefix(STARTED).strip() != case["stdout"].strip()
        if has_leaked or is_wrong or after.returncode:
            return outputs, after.stdout, after.stderr

    def faults(self, cases, jail):
        return {name: fault for name, case in cases.items() if (fault := self.fault(name, case, jail))}
