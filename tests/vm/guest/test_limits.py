"""The limits give the same results with a cgroup and without, and only a delegated cgroup is touched."""

from pathlib import Path

import cgroups
import launchers
import owner
from launchers import Installed, Shell, Unit
from service import MEMORY_MB, PROCESSES, ServiceTest

MEMORY = (f"limit: memory: the command was stopped at the limit of {MEMORY_MB} MiB", "limits.memory_mb")
TASKS = (f"limit: processes: the command was stopped at the limit of {PROCESSES};", "limits.processes")
# Long enough for a watchdog to see a breach. A command that is stopped never waits it out.
LINGER = 60


def hog(megabytes, seconds):
    return f"perl -e '$x = \"x\"; $x x= {megabytes} << 20; sleep {seconds}; print \"fed\"'"


def forks(count, seconds):
    return f"perl -e 'for (1..{count}) {{ (fork // next) or sleep({seconds}), exit }} 1 until wait < 0; print \"bred\"'"


def threads(count, seconds):
    start = f"[_thread.start_new_thread(time.sleep, ({LINGER},)) for _ in range({count})]"
    # Python can crash if it shuts down in its usual way while a thread starts.
    end = 'os.write(1, b"spun"); os._exit(0)'
    return f"python3 -Sc 'import _thread, os, time; _thread.stack_size(1 << 16); {start}; time.sleep({seconds}); {end}'"


class Limits:
    """Holds wherever the service runs."""

    def assert_stopped(self, answer, message):
        for words in message:
            self.assert_fails(answer, words)
        self.assertEqual(answer["result"]["status"], "stopped")

    def test_status_and_doctor_say_what_enforces_the_limits(self):
        status = owner.status()
        self.assertEqual((status["has_cgroups"], status["jail"]), (self.has_cgroups, self.jail))
        self.assertIn("limits by " + ("cgroups" if self.has_cgroups else "a watchdog"), owner.anima("doctor").stdout)

    def test_a_memory_hog_is_stopped_and_a_modest_command_is_not(self):
        before = cgroups.oom_kills()
        self.assert_stopped(self.shell(hog(3 * MEMORY_MB, LINGER), "small"), MEMORY)
        self.assertEqual(cgroups.oom_kills() > before, self.has_cgroups)
        self.assert_prints(self.shell(hog(MEMORY_MB // 3, 1), "small"), "fed")

    def test_a_fork_loop_is_stopped_and_a_few_processes_are_not(self):
        self.assert_stopped(self.shell(forks(100, LINGER), "small"), TASKS)
        self.assert_prints(self.shell(forks(PROCESSES - 2, 1), "small"), "bred")

    def test_another_call_goes_on_through_both_breaches(self):
        process = self.background('echo waiting; read word; echo "heard $word"', "small")
        self.await_output(process, "waiting")
        self.assert_stopped(self.shell(hog(3 * MEMORY_MB, LINGER), "small"), MEMORY)
        self.assert_stopped(self.shell(forks(100, LINGER), "small"), TASKS)
        self.call("terminal_process", action="write", process_id=process, input="this\n")
        ended = self.call("terminal_process", action="wait", process_id=process, timeout=owner.HANG)
        self.assertFalse(ended["is_error"], ended)
        self.assertIn("heard this", ended["text"])


class Delegated(Limits):
    has_cgroups = True

    def unit(self):
        own = cgroups.of(owner.status()["pid"])
        self.assertEqual(own.parts[-2:], (self.launcher.name, "service"))
        return own.parent

    def test_the_cgroup_refuses_a_thread_loop_and_not_a_few_threads(self):
        before = cgroups.jails_that_refused_a_fork()
        self.assert_prints(self.shell(threads(2 * PROCESSES, 0), "small"), "spun")
        self.assert_stopped(self.shell(threads(100, LINGER), "small"), TASKS)
        self.assertEqual(cgroups.jails_that_refused_a_fork(), before + 1)

    def test_no_cgroup_outlasts_its_call(self):
        for number in range(20):
            self.assert_prints(self.shell(f"sleep {LINGER} & printf {number}"), str(number))
        unit = self.unit()

        def only_ready_runners_have_one():
            ready = owner.status()["ready_runners"]
            return ready == 4 and len([name for name in cgroups.children(unit) if name.startswith("jail-")]) == ready

        owner.wait_for("the cgroups to go", only_ready_runners_have_one)

    def test_the_unit_restarts_when_asked_and_after_a_crash(self):
        for how in ["restart"], ["kill", "--kill-whom=main", "--signal=KILL"]:
            before = owner.status()["pid"]
            self.launcher.systemctl(*how)
            self.assertTrue(launchers.ready(other_than=before)["has_cgroups"])
            self.assert_stopped(self.shell(hog(3 * MEMORY_MB, LINGER), "small"), MEMORY)
            self.assert_prints(self.shell("printf back"), "back")


class NotDelegated(Limits):
    has_cgroups = False

    def test_no_cgroup_is_made_or_changed(self):
        self.await_output(self.background(f"echo up; sleep {LINGER}", "small"), "up")
        own = cgroups.of(owner.status()["pid"])
        self.assertRegex(own.name, self.cgroup_name)
        self.assertEqual(cgroups.children(own), [])
        self.assertEqual(list(Path("/sys/fs/cgroup").rglob("jail-*")), [])
        self.assertEqual(cgroups.read(own, "cgroup.subtree_control"), "")
        self.assertEqual(cgroups.read(own, "memory.max"), "max")
        self.assertNotEqual(cgroups.read(own, "pids.max"), str(8 * PROCESSES))


class DelegatedSystemUnit(Delegated, ServiceTest):
    launcher = Unit("--system", "Delegate=yes", "Restart=on-failure")

    def test_a_call_joins_a_background_server_and_keeps_its_own_limits(self):
        listen = 'IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1)'
        serve = f'$s = {listen}; warn "up\\n"; print {{$s->accept}} "hello" for 1..2; sleep {LINGER}'
        fetch = "cat < /dev/tcp/127.0.0.1/8000"
        self.await_output(self.background(f"perl -MIO::Socket::INET -e '{serve}'"), "up")
        self.assert_prints(self.shell(fetch), "hello")
        self.assert_stopped(self.shell(hog(3 * MEMORY_MB, LINGER), "small"), MEMORY)
        self.assertIn("Connection refused", owner.jailed(fetch, status=1).stderr)
        self.assert_prints(self.shell(fetch), "hello")

    def test_a_breach_is_told_although_the_script_ends_well(self):
        self.assert_stopped(self.shell(f"{hog(3 * MEMORY_MB, 0)}; true", "small"), MEMORY)
        self.assert_prints(self.shell(f"{hog(MEMORY_MB // 3, 0)}; true", "small"), "fed")

    def test_memory_that_no_process_holds_counts_too(self):
        """The jail's pid 1 is then the largest process, and must live to report."""
        owner.as_owner("git", "init", "-q")
        fill = "head -c {}M /dev/zero > /dev/shm/fill".format
        answer = self.shell(f"echo true > .git/hooks/pre-push; sleep 2; {fill(3 * MEMORY_MB)}", "small")
        self.assert_stopped(answer, MEMORY)
        owner.wait_for("the hook to go", lambda: not (owner.WORKSPACE / ".git/hooks/pre-push").exists())
        self.assert_prints(self.shell(fill(MEMORY_MB // 3), "small"), "")


class InstalledUserUnit(Delegated, ServiceTest):
    launcher = Installed("--user")


class InstalledSystemUnit(DelegatedSystemUnit):
    launcher = Installed("--system")


class DelegatedUnitWithTheReducedJail(Delegated, ServiceTest):
    launcher = Unit("--system", "Delegate=yes", "Restart=on-failure")
    jail = "reduced"

    def test_a_command_cannot_raise_its_limit_although_the_owner_can(self):
        self.await_output(self.background(f"echo up; sleep {LINGER}", "small"), "up")
        limits = self.unit().glob("jail-*/memory.max")
        [limit] = [path for path in limits if path.read_text() == f"{MEMORY_MB << 20}\n"]
        self.assert_fails(self.shell(f"echo max > {limit}"), "Permission denied")
        owner.write(limit, "max")


class PlainSystemUnit(NotDelegated, ServiceTest):
    launcher = Unit("--system")
    cgroup_name = r"^habitat\.service$"


class PlainUserUnit(NotDelegated, ServiceTest):
    """The owner may write this cgroup, so only the service's own restraint protects it."""

    launcher = Unit("--user")
    cgroup_name = r"^habitat\.service$"


class LoginSession(NotDelegated, ServiceTest):
    launcher = Shell("runuser", "--login", owner.NAME, "--command")
    cgroup_name = r"^session-\w+\.scope$"


class DelegatedToAShell(NotDelegated, ServiceTest):
    """Delegated, but to the shell that the service shares it with."""

    launcher = Shell("systemd-run", "--pipe", "--unit=shell", f"--uid={owner.NAME}", "-pDelegate=yes", "bash", "-c")
    cgroup_name = r"^shell\.service$"
