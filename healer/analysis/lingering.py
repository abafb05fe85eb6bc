"""What a slot waits for in a state that should soon pass. `custom` and `explain` share this."""

from healer.model.ad import Ad


def lingering(slot: Ad) -> tuple[str, str] | None:
    """What follows the slot's name, and what to do if it lasts; None for any other state."""
    job = f"job {slot.text('JobId')}" if slot.text("JobId") else "its job"
    job += f" of {slot.text('RemoteUser')}" * bool(slot.text("RemoteUser"))
    log = f"the StartLog on {slot.machine}"
    match slot.text("State"), slot.text("Activity"):
        case "Preempting", "Vacating":
            return (
                f"has told {job} to leave, and waits for it to exit",
                "The job ignores its signal, or still saves a checkpoint or sends files. It is "
                "killed when MachineMaxVacateTime is over or KILL is true, so you can lower "
                f"MachineMaxVacateTime. The StarterLog says what it does, and {log} why it was "
                "evicted.",
            )
        case "Preempting", _:
            return (
                f"has killed {job}, and waits for its processes to go",
                f"A process that survives this hangs in the kernel, as on a dead mount. On "
                f"{slot.machine}, look for state D in `ps -eo pid,user,stat,wchan:30,cmd`.",
            )
        case "Matched", _:
            return (
                "has been matched, and waits for the schedd to claim it",
                "It should stop waiting after MATCH_TIMEOUT. If it does not, or this happens "
                f"again, read the SchedLog and {log} to see why no claim comes.",
            )
        case "Claimed", "Suspended":
            return (
                f"has suspended {job}",
                "It goes on when the node's CONTINUE is true, or after condor_continue.",
            )
        case "Claimed", "Retiring":
            return (
                f"lets {job} finish, and will then end the claim",
                f"MaxJobRetirementTime limits that; {log} says what ends the claim.",
            )
    return None
