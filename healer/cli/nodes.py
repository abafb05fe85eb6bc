"""`healer nodes`."""

from dataclasses import replace

import click

from healer.cli import options
from healer.cycle import Mode, run_pass
from healer.model.findings import Finding, Kind
from healer.model.words import amount, stamp
from healer.present import json, text
from healer.present.glossary import problem
from healer.present.nodes import as_json, as_lines, needing_attention, nodes_of
from healer.settings import Settings
from healer.site import Site

_SHOWN, _OTHERS_SHOWN = 20, 5


@click.command()
@options.common()
@click.option("--all", "everything", is_flag=True, help="List every node, also the healthy ones.")
def nodes(settings: Settings, output_format: str, everything: bool) -> int:
    """List the nodes that need attention, and why.

    It changes nothing. Exits 3 if something could not be read.
    """
    site = Site.open(settings, writable=False)
    # A person who asks about nodes wants the reason now, however long a policy would wait.
    # But a custom policy's state is a problem only because it lasts.
    policies = (p if p.kind is Kind.CUSTOM else replace(p, lasting=0) for p in site.policies)
    site = replace(site, policies=tuple(policies))
    report = run_pass(site, Mode.REPORT)
    every = nodes_of(report)
    listed = troubled = needing_attention(every)
    if everything:
        listed = [*troubled, *(node for node in every if not node.needs_attention)]
    document = {
        "time": stamp(report.time),
        "total": len(every),
        **json.completeness(report.unread),
        "nodes": [as_json(node, report) for node in listed],
    }
    verb = "needs" if len(troubled) == 1 else "need"
    lines = [f"{len(troubled):,} of {amount(len(every), 'node')} {verb} attention."]
    if report.unread:
        lines = [
            *lines * bool(every),
            f"This list may be incomplete: {text.what_is_unknown(report)}.",
            text.about_unread(report),
        ]
    named = {found.key for node in every for found in node.findings}
    elsewhere = sorted((f for f in report.findings if f.key not in named), key=text.urgency)
    shown = listed if everything else listed[:_SHOWN]
    lines += (line for node in shown for line in as_lines(node, report))
    if len(shown) < len(listed):
        lines += ["", "Add --all to see the rest."]
    if elsewhere:
        lines += ["", f"healer also sees {amount(len(elsewhere), 'problem')} outside the nodes."]
        lines += (f"  {_headline(found)}" for found in elsewhere[:_OTHERS_SHOWN])
        lines += ["For the details, and what to do about that: `healer report`"]
    if troubled:
        lines += ["", "What to do: follow the advice or the next step for each node, from the top."]
    elif not (report.unread or elsewhere):
        lines += ["healer sees no problem on any node. No action is needed."] * bool(every)
    options.answer(output_format, document, lines)
    return 3 if report.unread else 0


def _headline(found: Finding) -> str:
    return problem(found.kind, found.cause, found.subject.in_words, lead=found.lead)
