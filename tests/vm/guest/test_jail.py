"""Both kinds of jail on a kernel with Landlock ABI 2 and Yama."""

import hashlib
import json
import os
import socket
from pathlib import Path

import owner
from launchers import Installed, Unit
from owner import HOME, WORKSPACE, anima, as_owner, jailed, write
from service import ServiceTest

VALUE = "hunter2-5c1d0e9b7a"


def connect(path):
    return f"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => \"{path}\") or die \"failed: $!\"'"


def doctor():
    return {check["name"]: check for check in json.loads(anima("doctor", "--json").stdout)}


class EitherJail:
    launcher = Unit("--system")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        write(HOME / ".gitconfig", "[user]\nname = Test User\nemail = test@example.test\n")
        as_owner("git", "init", "-q")

    def test_a_secret_arrives_whole_and_comes_back_as_stars(self):
        anima("vault", "add", "demo", input=VALUE)
        ran = anima("run", "--secret", "T=demo", "--", "bash", "-c", 'echo "$T"; printf %s "$T" | sha256sum')
        self.assertEqual(ran.stdout, f"***\n{hashlib.sha256(VALUE.encode()).hexdigest()}  -\n")
        self.assertEqual(jailed("printenv T", status=1).stdout, "")

    def test_git_commits_and_a_planted_hook_is_held_back_until_it_is_accepted(self):
        hook = WORKSPACE / ".git/hooks/pre-push"
        ran = jailed(f"echo 1 > a && git add a && git commit -qm first && echo true > {hook}")
        self.assertEqual(as_owner("git", "log", "--format=%an: %s").stdout, "Test User: first\n")
        self.assertIn("held back", ran.stderr)
        self.assertFalse(hook.exists())
        anima("approvals", "allow", str(json.loads(anima("approvals", "list", "--json").stdout)[0]["id"]))
        self.assertEqual(hook.read_text(), "true\n")

    def test_the_workspace_is_open_and_the_rest_of_the_home_is_not(self):
        write(HOME / "diary", "private")
        for script in f"cat {HOME}/diary", f"cat {owner.habitat()}/profiles.yaml":
            self.assertEqual(jailed(script, status=1).stdout, "")
        moves = "mkdir x y && echo open > x/f && ln x/f y/g && mv x y && cat y/g"
        self.assertEqual(jailed(moves).stdout, "open\n")

    def test_a_file_outside_cannot_be_truncated_and_one_inside_can(self):
        """Landlock covers truncation only from ABI 3."""
        for path in HOME / "kept", WORKSPACE / "cut":
            write(path, "text")
        script = """
            use Fcntl; $path = shift; $how = pack "Q3", O_TRUNC, 0, 0;
            print "truncate " if truncate $path, 0;
            for $flags (map { $_ | O_TRUNC } 0..3) {
                print "open " if syscall(2, $path, $flags) >= 0;
                print "openat " if syscall(257, -100, $path, $flags) >= 0;
            }
            print "openat2 " if syscall(437, -100, $path, $how, 24) >= 0;
            print `cat $path`"""
        ran = anima("run", "--read", HOME / "kept", "--", "perl", "-e", script, HOME / "kept")
        self.assertEqual(ran.stdout, "text")
        write(HOME / "twin", "text")
        unjailed = as_owner("perl", "-e", script, HOME / "twin")
        self.assertEqual(unjailed.stdout, "truncate " + "open openat " * 4 + "openat2 ")
        self.assertEqual((HOME / "kept").read_text(), "text")
        jailed("truncate -s 0 cut")
        self.assertEqual((WORKSPACE / "cut").read_text(), "")

    def test_the_file_tools_work_in_the_workspace_alone(self):
        def text(tool, **arguments):
            answer = self.call(tool, **arguments)
            self.assertFalse(answer["is_error"], answer)
            return answer["text"]

        text("file_write", path="notes/list.txt", content="one apple\n")
        text("file_patch", path="notes/list.txt", old_string="apple", new_string="quince")
        self.assertIn("one quince", text("file_read", path="notes/list.txt"))
        self.assertIn("notes/list.txt", text("file_search", pattern="quince"))
        text("file_delete", path="notes/list.txt")
        self.assertFalse((WORKSPACE / "notes/list.txt").exists())
        write(HOME / "outside", "quince")
        answer = self.call("file_read", path=str(HOME / "outside"))
        self.assertTrue(answer["is_error"], answer)
        self.assertNotIn("quince", answer["text"])

    def test_a_host_socket_is_out_of_the_jails_reach_and_not_the_owners(self):
        for path in HOME / "host.sock", Path(f"/run/user/{owner.UID}/host.sock"), Path("/tmp/host.sock"):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
                self.addCleanup(path.unlink)
                os.chown(path, owner.UID, owner.UID)
                listener.listen()
                listener.setblocking(False)
                self.assert_fails(self.shell(connect(path)), "failed: ")
                self.assertRaises(BlockingIOError, listener.accept)
                as_owner("bash", "-c", connect(path))
                listener.accept()[0].close()

    def test_a_command_can_have_a_terminal(self):
        self.assert_prints(self.shell("test -t 0 && printf yes", pty=True), "yes")


class FullJail(EitherJail, ServiceTest):
    launcher = Installed("--user")

    def test_this_is_the_old_kernel_and_doctor_finds_nothing_wrong(self):
        self.assertRegex(os.uname().release, r"^6\.1\.")
        self.assertIn("yama", Path("/sys/kernel/security/lsm").read_text())
        checks = doctor()
        self.assertEqual({name for name in checks if checks[name]["state"] != "ok"}, {"master password", "backup"}, checks)
        self.assertEqual(checks["landlock"]["detail"], "version 2")
        self.assertIn("the full jail", checks["service"]["detail"])

    def test_dot_env_is_hidden_and_its_template_is_not(self):
        write(".env", "KEY=private\n")
        write(".env.example", "KEY=\n")
        self.assertEqual(jailed("cat .env .env.example").stdout, "KEY=anima-stand-in-for-KEY\nKEY=\n")
        self.assertNotIn("KEY=private", self.call("file_read", path=".env")["text"])
        self.assertEqual((WORKSPACE / ".env").read_text(), "KEY=private\n")

    def test_a_socket_of_the_jails_own_works(self):
        listen = '$s = IO::Socket::UNIX->new(Local => "/tmp/own.sock", Listen => 1)'
        script = f"{listen}; IO::Socket::UNIX->new(Peer => \"/tmp/own.sock\") and print \"reached\""
        self.assert_prints(self.shell(f"perl -MIO::Socket::UNIX -e '{script}'"), "reached")

    def test_an_allowed_name_and_a_named_socket_are_reached_and_another_name_is_not(self):
        rule = '{host: "a.test:80", connect: "127.0.0.1:2658"}'
        profiles = (owner.habitat() / "profiles.yaml").read_text()
        owner.configure("profiles.yaml", profiles + f"  online:\n    network: {{allow: [{rule}]}}\n")
        ask = r"exec 3<> /dev/tcp/{0}/80 && printf 'GET / HTTP/1.0\r\nHost: {0}\r\n\r\n' >&3 && cat <&3"
        online = ["run", "--profile", "online", "--", "bash", "-c"]
        self.assertIn("invalid_host", anima(*online, ask.format("a.test")).stdout)
        self.assertIn("anima allow b.test", anima(*online, ask.format("b.test"), status=1).stderr)
        bus = "/run/dbus/system_bus_socket"
        greet = f"$s = IO::Socket::UNIX->new(Peer => '{bus}'); print $s qq(\\0AUTH\\r\\n); print scalar <$s>"
        self.assertIn("REJECTED", anima("run", "--host-socket", bus, "--", "perl", "-MIO::Socket::UNIX", "-e", greet).stdout)

    def test_a_download_cache_takes_a_private_layer(self):
        cache = HOME / "go/pkg/mod"
        as_owner("mkdir", "-p", cache)
        jailed(f"touch {cache}/new", status=1)
        anima("run", "--allow-host", "a.test", "--", "touch", cache / "new")
        jailed(f"test -e {cache}/new")
        self.assertEqual(list(cache.iterdir()), [])


class FullJailOfTheSystemService(FullJail):
    launcher = Installed("--system")


class ReducedJail(EitherJail, ServiceTest):
    jail = "reduced"

    def test_a_command_runs_and_says_reduced(self):
        ran = jailed("echo ran")
        self.assertEqual(ran.stdout, "ran\n")
        self.assertIn("jail: reduced", ran.stderr)

    def test_doctor_names_the_setting(self):
        jail = doctor()["jail"]
        self.assertEqual(jail["state"], "warning")
        self.assertRegex(jail["detail"], "^reduced")
        self.assertIn("user.max_user_namespaces", jail["fix"])


class ReducedJailOfTheSystemService(EitherJail, ServiceTest):
    launcher = Installed("--system")
    jail = "reduced"

    def test_doctor_says_so(self):
        self.assertIn("the reduced jail", doctor()["service"]["detail"])
