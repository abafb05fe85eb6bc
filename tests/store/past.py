"""Made-up incidents, written by healer's own ledger."""

import time
from dataclasses import replace

from freezegun import freeze_time

from healer.model.findings import Finding, Kind, Party
from healer.model.history import Incident
from healer.model.passes import Level
from healer.model.report import Report
from healer.model.scope import Scope, Victim
from healer.model.snapshot import Snapshot
from healer.store import passes
from healer.store.ledger import Ledger
from healer.store.state import Store

REASON = "exit code 1"


def victims(node, user, cluster, count, number=1, reason=REASON):
    """They have just failed."""
    now = int(time.time())
    return [
        Victim("ap", f"{cluster}.{proc}", number, user, node, now - 2, now - 1, reason)
        for proc in range(count)
    ]


class Past:
    def __init__(self, folder):
        self.store = Store(folder, writable=True)
        self.ledger = Ledger(self.store, "healer")

    def found(self, node, hit=(), summary="Jobs fail here: exit code 1.", outcomes=(), lead=False):
        """A pass that finds this node bad. Returns the incident's id."""
        now = time.time()
        history = self.store.history(now)
        finding = Finding(
            *(Kind.BLACK_HOLE, "jobs-fail", Party("startd", node), now - 30, summary, "Look.", ()),
            scope=Scope(nodes=(node,)),
            lead=lead,
        )
        incident = history.incidents.get(finding.key) or Incident(
            history.incident_id(finding), finding, now
        )
        self.ledger.incidents([replace(incident, finding=finding, seen=now)], history, [])
        self.a_pass(replace(finding, victims=tuple(hit)), outcomes=outcomes)
        return incident.id

    def a_pass(self, *findings, outcomes=()):
        now = time.time()
        report = Report(now, findings=findings, history=self.store.history(now))
        self.ledger.keep_stories(report, Snapshot(now, outcomes=tuple(outcomes)), 1)

    def record(self, event, incident, action="quarantine", **fields):
        target = self.store.incident(incident).finding.subject
        fields = {"incident": incident, "policy": "black-hole", "action": action, **fields}
        self.ledger.event(event, target=target, **fields)

    def close(self, incident):
        now = time.time()
        closed = replace(self.store.incident(incident), closed=now, result="cleared")
        self.ledger.incidents([closed], self.store.history(now), [])
        self.a_pass()


def a_week(folder, cores=12):
    """Two bad nodes a day. Returns the incidents' ids, oldest first."""
    ids, start = [], int(time.time()) - 7 * 86400
    with freeze_time(time.strftime("%F %T", time.gmtime(start))) as clock:
        past = Past(folder)
        for number in range(14):
            node = f"old{number % 5}.pool.test"
            hit = victims(node, f"user{number % 3}@pool.test", 9000 + number, 5 + number)
            ids.append(past.found(node, hit))
            past.record("sent" if number % 2 else "would-act", ids[-1])
            clock.tick(7200)
            if number % 4 == 1:
                past.record("amended", ids[-1], text="it has passed its trial", verified=True)
            past.close(ids[-1])
            clock.tick(36000 - 60)
        past.store.close()
    for moment in range(start + 1800, int(time.time()) - 1800, 1800):
        lost, number = 4 * ((moment - start) % 43140 < 7200), (moment - start) // 43140
        stuck, out = (0, lost) if number % 2 else (lost, 0)
        passes.add_level(past.store.folder, Level(moment, moment + 1800, stuck, out, cores))
    return ids
