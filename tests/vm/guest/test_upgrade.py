"""The package replaces the last release while its service runs, in a home that the release has filled."""

import json
import shutil
import unittest

import launchers
import owner
from launchers import Installed
from owner import HOME, PACKAGE, WORKSPACE, anima, as_owner, as_root, jailed, status, with_token, write

RELEASED = "/opt/released.deb"
AGENTS_VALUE, USERS_VALUE, MASTER = "hunter2-5c1d0e9b7a", "correct-horse-77e1c0aa41", "a long master password\n"
PATH = f"{HOME}/.local/bin:/usr/bin:/bin"
HOOK = WORKSPACE / ".git/hooks/pre-push"
# A provider cannot be reached here, so this stands in for Claude Code. It signs in once, and then says that it has.
CLAUDE = """#!/usr/bin/python3
import os, pathlib
folder = os.environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or os.environ["CLAUDE_CONFIG_DIR"]
login = pathlib.Path(folder, ".credentials.json")
print(login.read_text() if login.exists() else "signing in")
login.write_text("the login")
"""


def listed(*command):
    return json.loads(anima(*command, "--json").stdout)


def create_token():
    """A token has the PATH of the command that made it."""
    return owner.with_authority("env", f"PATH={PATH}", "anima", "token", "create", "--name=kept").stdout.strip()


def agent(token):
    env = {**owner.ACCOUNT["env"], "PATH": PATH}
    if owner.has_system_service():
        return with_token(token, "agent", "claude", env=env).stdout
    return as_owner("anima", "agent", "claude", env=env).stdout


class EitherUnit:
    def setUp(self):
        owner.start_afresh()
        as_root("dpkg", "--install", RELEASED)
        self.addCleanup(as_root, "dpkg", "--install", PACKAGE)
        self.unit.start()
        self.addCleanup(self.unit.stop)
        for folder in HOME / "notes", HOME / ".local/bin":
            as_owner("mkdir", "-p", folder)
            self.addCleanup(shutil.rmtree, folder)

    def fill(self):
        """Gives a token and a job."""
        as_owner("git", "init", "-q")
        write("draft", "first")
        write(HOME / "notes/plan", "granted")
        write(HOME / ".local/bin/claude", CLAUDE)
        (HOME / ".local/bin/claude").chmod(0o755)
        anima("vault", "add", "demo", input=AGENTS_VALUE)
        anima("vault", "unlock", input=MASTER)
        anima("vault", "add", "bank", "--library=user", input=USERS_VALUE)
        anima("vault", "lock")
        anima("run", "--secret=T=demo", "--", "bash", "-c", "echo $T > left")
        anima("allow", HOME / "notes")
        anima("allow", "api.example.test")
        self.assertIn("held back", jailed(f"echo true > {HOOK}").stderr)
        token = create_token()
        self.assertEqual(agent(token), "signing in\n")
        job = anima("job", "submit", "--", "echo", "the job ran").stdout.strip()
        anima("job", "wait", job)
        return token, job

    def test_all_that_the_release_stored_works_afterwards(self):
        token, job = self.fill()
        calls, supervisor = {call["id"] for call in listed("audit", "list")}, status()["pid"]
        as_root("dpkg", "--install", PACKAGE)
        launchers.ready(other_than=supervisor)

        anima("audit", "verify")
        self.assertLessEqual(calls, {call["id"] for call in listed("audit", "list")})
        self.assertEqual(jailed("cat left").stdout, "***\n")
        used = with_token(token, "run", "--secret=T=demo", "--", "bash", "-c", f"echo ${{#T}}; cat {HOME}/notes/plan")
        self.assertEqual(used.stdout, f"{len(AGENTS_VALUE)}\ngranted")
        self.assertIn("api.example.test", anima("allow", "--list").stdout)
        anima("vault", "unlock", input=MASTER)
        self.assertEqual(anima("run", "--secret=T=bank", "--", "bash", "-c", "echo ${#T}").stdout, f"{len(USERS_VALUE)}\n")
        anima("vault", "lock")
        self.assertIn("the job ran", anima("job", "logs", job).stdout)
        self.assertEqual(agent(token), "the login\n")

        self.assertFalse(HOOK.exists())
        (held,) = listed("approvals", "list")
        anima("approvals", "allow", str(held["id"]))
        self.assertEqual(HOOK.read_text(), "true\n")
        jailed("rm draft")
        anima("undo", "--yes")
        self.assertEqual(((WORKSPACE / "draft").read_text(), (WORKSPACE / "draft").owner()), ("first", owner.NAME))


class UserUnit(EitherUnit, unittest.TestCase):
    unit = Installed("--user")


class SystemUnit(EitherUnit, unittest.TestCase):
    unit = Installed("--system")
