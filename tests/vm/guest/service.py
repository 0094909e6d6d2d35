"""The base of tests that share one running service."""

import json
import unittest
from http.client import HTTPConnection
from pathlib import Path

import launchers
import owner

MEMORY_MB, PROCESSES = 48, 6
USER_NAMESPACES = Path("/proc/sys/user/max_user_namespaces")


class ServiceTest(unittest.TestCase):
    launcher = None
    jail = "full"

    @classmethod
    def setUpClass(cls):
        if cls.jail == "reduced":
            cls.addClassCleanup(USER_NAMESPACES.write_text, USER_NAMESPACES.read_text())
            USER_NAMESPACES.write_text("0")
        owner.start_afresh()
        cls.launcher.start()
        cls.addClassCleanup(cls.launcher.stop)
        launchers.ready()
        limits = f"{{memory_mb: {MEMORY_MB}, processes: {PROCESSES}}}"
        owner.configure("profiles.yaml", f"profiles:\n  small:\n    limits: {limits}\n")
        cls.token = owner.anima("token", "create", "--name", "test", "--profile=default", "--profile=small").stdout.strip()

    def call(self, tool, profile=None, **arguments):
        connection = HTTPConnection("127.0.0.1", 2658, timeout=owner.HANG)
        body = json.dumps({"name": tool, "arguments": arguments, "profile": profile})
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request("POST", "/rpc/v1/tools/call", body, headers)
            response = connection.getresponse()
            answer = json.load(response)
        finally:
            connection.close()
        self.assertEqual(response.status, 200, answer)
        return answer

    def shell(self, script, profile=None, **more):
        return self.call("terminal_run", profile, command=script, shell=True, **more)

    def background(self, script, profile=None):
        """Gives the process's id. It is killed when the test ends."""
        process = self.shell(script, profile, background=True)["result"]["process_id"]
        self.addCleanup(self.call, "terminal_process", action="kill", process_id=process)
        return process

    def await_output(self, process, text):
        def probe():
            log = self.call("terminal_process", action="log", process_id=process)["result"]
            self.assertEqual(log["status"], "running", log)
            return text in log["output"]

        owner.wait_for(text, probe)

    def assert_prints(self, answer, stdout):
        self.assertEqual((answer["is_error"], answer["result"].get("stdout")), (False, stdout), answer)
        self.assertEqual(answer["result"]["jail"], self.jail)

    def assert_fails(self, answer, words):
        self.assertTrue(answer["is_error"], answer)
        self.assertIn(words, answer["text"])
