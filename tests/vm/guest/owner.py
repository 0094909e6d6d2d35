"""The ordinary user who owns the service, and the commands that they run."""

import json
import shutil
import subprocess
import time
from pathlib import Path

NAME, UID = "owner", 1000
HOME = Path("/home/owner")
WORKSPACE = HOME / "project"
SYSTEM_HOME = Path("/var/lib/anima")
PACKAGE = "/opt/anima.deb"
# Only a hang takes this many seconds, however slow the emulator is.
HANG = 600
ACCOUNT = {
    "user": UID,
    "group": UID,
    "extra_groups": [],
    "env": {"HOME": str(HOME), "PATH": "/usr/local/bin:/usr/bin:/bin", "XDG_RUNTIME_DIR": f"/run/user/{UID}"},
}


def run(argv, status=0, input="", **how):
    ran = subprocess.run(argv, input=input, capture_output=True, text=True, timeout=HANG, **how)
    assert status in (None, ran.returncode), ran
    return ran


def as_root(*argv, **how):
    return run(argv, **how)


def as_owner(*argv, **how):
    return run(argv, **{"cwd": WORKSPACE, **ACCOUNT, **how})


def has_system_service():
    return (SYSTEM_HOME / "owner").exists()


def habitat():
    return SYSTEM_HOME if has_system_service() else HOME / ".anima"


def sudo(*argv, **how):
    """The owner has no real sudo, so that nothing of theirs can become root."""
    env = {"HOME": "/root", "PATH": ACCOUNT["env"]["PATH"], "SUDO_USER": NAME}
    return run(argv, **{"cwd": WORKSPACE, "env": env, **how})


def with_authority(*argv, **how):
    """With the owner's authority, which in the system service is root's."""
    return (sudo if has_system_service() else as_owner)(*argv, **how)


def anima(*arguments, **how):
    return with_authority("anima", *arguments, **how)


def with_token(token, *arguments, **how):
    return as_owner("anima", *arguments, **{**how, "env": {**how.get("env", ACCOUNT["env"]), "FREEANIMA_TOKEN": token}})


def configure(name, text):
    """Writes a file in Habitat's home."""
    with_authority("tee", habitat() / name, input=text, umask=0o077)


def jailed(script, **how):
    return anima("run", "--", "bash", "-c", script, **how)


def status():
    return json.loads(anima("service", "status", "--json", status=None).stdout)


def write(path, text):
    """A relative path starts in the workspace."""
    as_owner("tee", path, input=text)


def start_afresh():
    shutil.rmtree(SYSTEM_HOME, ignore_errors=True)
    for folder in HOME / ".anima", WORKSPACE:
        if folder.exists():
            shutil.rmtree(folder)
        as_owner("mkdir", "-m", "700", folder, cwd="/")


def wait_for(what, probe):
    deadline = time.monotonic() + HANG
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.3)
    return found
