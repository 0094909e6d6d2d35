"""The same machine, booted with Landlock switched off."""

import unittest
from pathlib import Path

import owner
from launchers import Installed
from owner import WORKSPACE, anima, jailed

REASON = "Landlock is missing or too old"


class WithoutLandlock(unittest.TestCase):
    def setUp(self):
        self.assertNotIn("landlock", Path("/sys/kernel/security/lsm").read_text())
        owner.start_afresh()

    def assert_nothing_runs(self, words):
        self.assertIn(words, jailed("touch ran", status=125).stderr)
        self.assertFalse((WORKSPACE / "ran").exists())
        self.assertFalse(owner.status()["running"])
        self.assertRegex(anima("doctor", status=1).stdout, "FAILED +landlock")

    def test_no_service_starts_on_demand(self):
        self.assert_nothing_runs(REASON)

    def test_neither_unit_starts(self):
        for unit, flags in (Installed("--user"), []), (Installed("--system"), ["--system"]):
            self.assertIn(REASON, unit.run("anima", "service", "install", *flags, status=1).stderr)
            unit.systemctl("stop")
            self.assert_nothing_runs("is not running" if flags else REASON)
            unit.stop()
