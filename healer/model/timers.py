"""HTCondor's timers that healer reckons with."""

from healer.model.ad import Ad

DEFAULTS = {
    "CLASSAD_LIFETIME": 900,
    "HAD_CONNECTION_TIMEOUT": 5,
    "MASTER_UPDATE_INTERVAL": 300,
    "MATCH_TIMEOUT": 120,
    "NEGOTIATOR_CYCLE_DELAY": 20,
    "NEGOTIATOR_INTERVAL": 60,
    "NEGOTIATOR_UPDATE_INTERVAL": 300,
    "SCHEDD_INTERVAL": 300,
    "SHADOW_QUEUE_UPDATE_INTERVAL": 900,
    "STARTER_INITIAL_UPDATE_INTERVAL": 8,
    "STARTER_UPDATE_INTERVAL": 300,
    "TRANSFER_IO_REPORT_INTERVAL": 10,
    "UPDATE_INTERVAL": 300,
}
# The knob that says how often each daemon sends its ad.
UPDATES = {
    "master": "MASTER_UPDATE_INTERVAL",
    "negotiator": "NEGOTIATOR_UPDATE_INTERVAL",
    "schedd": "SCHEDD_INTERVAL",
    "startd": "UPDATE_INTERVAL",
}


def timer(knob: str, *configurations: Ad) -> float:
    """Its value in the first of these that has it as a plain number, or else the default."""
    texts = (knobs.text(knob) for knobs in configurations)
    return float(next(filter(str.isdecimal, texts), DEFAULTS[knob]))
