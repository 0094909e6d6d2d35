"""The ways in which a machine starts the service."""

import subprocess

from owner import HANG, NAME, anima, as_owner, as_root, status, sudo, wait_for

START = ["/usr/bin/anima", "service", "start", "--port", "2658"]


class Unit:
    """A transient unit of the system's manager, or of the owner's own."""

    name = "habitat.service"

    def __init__(self, manager, *properties):
        self.manager, self.properties = manager, [f"--property={one}" for one in properties]
        self.run = as_root if manager == "--system" else as_owner

    def start(self, command=(*START, "--foreground")):
        account = [f"--uid={NAME}"] if self.manager == "--system" else []
        self.run("systemd-run", self.manager, "--unit=habitat", "--collect", *account, *self.properties, *command)

    def systemctl(self, *arguments):
        self.run("systemctl", self.manager, *arguments, self.name)

    def stop(self):
        self.systemctl("stop")


class Installed:
    """The unit that `anima service install` sets up."""

    name = "anima.service"

    def __init__(self, manager, program="/usr/bin/anima"):
        self.manager, self.program = manager, program
        self.run = sudo if manager == "--system" else as_owner

    def start(self):
        self.run(self.program, "service", "install", *(["--system"] if self.manager == "--system" else []))

    def systemctl(self, *arguments, **how):
        return self.run("systemctl", self.manager, *arguments, self.name, **how).stdout.strip()

    def show(self, name):
        return self.systemctl("show", "--value", f"--property={name}")

    def journal(self, *filters):
        unit = f"--unit={self.name}" if self.manager == "--system" else f"_SYSTEMD_USER_UNIT={self.name}"
        return as_root("journalctl", "--output=cat", unit, *filters).stdout

    def stop(self):
        self.run(self.program, "service", "uninstall")


class Shell:
    """A shell that starts the service and stays, so that the two share a cgroup."""

    def __init__(self, *opener):
        self.opener = opener

    def start(self):
        script = " ".join(START) + " > /dev/null 2>&1; read"
        self.shell = subprocess.Popen([*self.opener, script], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def stop(self):
        anima("service", "stop")
        self.shell.communicate(b"\n", timeout=HANG)


def ready(other_than=None):
    """Waits for a service with a listener, and gives its status."""

    def probe():
        now = status()
        return now["url"] and now["pid"] != other_than and now

    return wait_for("the service", probe)
