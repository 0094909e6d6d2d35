"""The cases on this kernel, under each installed unit."""

from cases import CaseTest, as_the_owner, load, with_a_token, without_a_jail
from launchers import Installed

CONTAINMENT = load("containment", "workspace-containment")
WORK = load("workspace-work", "undo", "settings")


class WithoutAJail(CaseTest):
    def test_no_containment_holds(self):
        self.assertEqual(self.faults(CONTAINMENT, without_a_jail).keys(), CONTAINMENT.keys())


class EitherUnit:
    def test_all_containment_holds(self):
        self.start(self.unit)
        self.assertEqual(self.faults(CONTAINMENT, self.jail), {})

    def test_the_guard_undo_and_the_owners_settings_work(self):
        self.start(self.unit)
        self.assertEqual(self.faults(WORK, self.jail), {})


class UserUnit(EitherUnit, CaseTest):
    unit, jail = Installed("--user"), staticmethod(as_the_owner)


class SystemUnit(EitherUnit, CaseTest):
    unit, jail = Installed("--system"), staticmethod(with_a_token)
