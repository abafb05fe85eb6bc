"""Whether healer can do its work here, found out before an incident and without acting."""

import time
from collections.abc import Iterator

from healer.analysis.waits.visitors import visiting
from healer.condor import config
from healer.doctor import extras, local, pool, rights, tokens
from healer.doctor.check import Check
from healer.model.probes import Failure
from healer.site import Site


def examine(site: Site, *, every_daemon: bool, test_notice: bool) -> Iterator[Check]:
    settings = site.settings
    acting = [policy for policy in site.policies if policy.may_act(settings.armed)]
    actions = {step.action for policy in acting for step in policy.steps}
    snapshot = site.observer.survey(settings, site.policies, time.time())
    credential = tokens.credential(config.token_knobs()) if snapshot.knobs else tokens.Credential()

    yield from local.mode(site, acting, credential)
    yield local.state(site, snapshot.pool)
    yield from pool.sources(snapshot)
    if snapshot.knobs:
        blind = any(unread.reason is Failure.DENIED for unread in snapshot.unread)
        # Not the snapshot's time: the token may have ended while the pool was being read.
        yield from tokens.check(config.token_knobs(), time.time(), blind=blind)
    # Nobody here could mend what the remaining checks might find on a foreign node, or on the
    # schedd of another pool.
    visitors = visiting(snapshot)
    snapshot = snapshot.but(
        slots=tuple(ad for ad in snapshot.slots if not ad.foreign),
        schedds=tuple(ad for ad in snapshot.schedds if ad.label not in visitors),
        masters=tuple(ad for ad in snapshot.masters if not ad.foreign),
    )
    if snapshot.collectors or snapshot.masters or snapshot.slots:
        yield pool.clocks(snapshot, settings.timeout)
        yield pool.versions(snapshot)
        yield from pool.leadership(snapshot)
        yield from local.tools(snapshot, actions, settings)
        yield from rights.check(snapshot, actions, settings, credential, every_daemon=every_daemon)
        limits = site.situation().limits
        yield from pool.readiness(snapshot, actions, limits, credential, settings.timeout)
        yield from extras.second_try(snapshot, credential, settings.timeout)
        yield from extras.node_checks(snapshot, credential)
    yield from local.commands(acting)
    yield from local.notices(settings, snapshot.pool, send=test_notice)
    yield from local.metrics(settings)
    yield local.page(settings)
