"""Whose fault a broken path is, by what the other paths did in the same period.

the access point   it claims no node, of two or more that it tries
the path           another access point claims this node
the node           otherwise
"""

from collections.abc import Collection, Iterable, Sequence

from healer.analysis.paths.verdicts import Verdict, Verdicts, claimed_and_matched
from healer.analysis.recurrence import grouped, how_often
from healer.model.findings import Party


def blame(
    verdicts: Verdicts, broken: Sequence[Verdict], faulty: Collection[str]
) -> dict[Party, list[Verdict]]:
    """These paths, under the party at fault. The `faulty` nodes have a known fault of their own."""
    by_schedd = grouped(broken, lambda verdict: verdict.path.schedd)
    cut_off = {s for s, own in by_schedd.items() if _is_cut_off(verdicts, own, faulty)}

    def party(verdict: Verdict) -> Party:
        path = verdict.path
        reached = _reached_by_another(verdicts, verdict)
        if path.schedd in cut_off and (reached or path.node not in faulty):
            return path.schedd
        return Party("path", path.name) if reached else Party("startd", path.node, path.startd)

    return grouped(broken, party)


def may_be_chance(verdicts: Verdicts, subject: Party, broken: Sequence[Verdict]) -> bool:
    """An access point is blamed on one broken path, which it has outlived by claiming other nodes,
    and on matches that it has only just lost elsewhere. Two bad nodes look the same."""
    if subject.type != "schedd" or len(broken) > 1:
        return False
    others, _ = verdicts.siblings(broken[0])
    return any(other.claimed_since(_began(broken[0]) + 1) for other in others)


def _began(verdict: Verdict) -> float:
    return verdict.lost[0].time


def _reached_by_another(verdicts: Verdicts, verdict: Verdict) -> bool:
    _, others = verdicts.siblings(verdict)
    return any(other.worked >= int(_began(verdict)) and other.since is None for other in others)


def _is_cut_off(verdicts: Verdicts, broken: Sequence[Verdict], faulty: Collection[str]) -> bool:
    """`broken` are one schedd's."""
    paths = verdicts.by_schedd[broken[0].path.schedd]
    losing = [v for v in paths if v.lost]
    failing = [v for v in losing if v.path.node not in faulty or _reached_by_another(verdicts, v)]
    if len(failing) < 2:
        return False
    # One node may have failed long before. The schedd is suspect from the second on.
    since = int(sorted(map(_began, failing))[1])
    if any(v.worked >= since and v not in broken for v in paths):
        return False
    # Where every access point fails on every node, nothing sets this one apart.
    alone = not any(other.lost for v in failing for other in verdicts.siblings(v)[1])
    return alone or any(_reached_by_another(verdicts, v) for v in failing)


def figures(verdicts: Verdicts, subject: Party, broken: Sequence[Verdict]) -> str:
    """Such as "matched 14 times, claimed 0; other nodes 31 of 33"."""
    if subject.type == "schedd":
        broken = [v for v in verdicts.by_schedd[subject] if v.lost]
    since = min(map(_began, broken))
    matched = sum(verdict.matched_since(_began(verdict)) for verdict in broken)
    said = [f"matched {how_often(matched)}, claimed 0"]
    for side, others in enumerate(("other nodes", "other access points")):
        siblings = dict.fromkeys(v for each in broken for v in verdicts.siblings(each)[side])
        if share := _share((v for v in siblings if v not in broken), since):
            said.append(f"{others} {share}")
    return "; ".join(said)


def _share(paths: Iterable[Verdict], since: float) -> str:
    claimed, matched = claimed_and_matched(paths, since)
    return f"{claimed:,} of {matched:,}" if matched else ""
