from healer.model.events import Event, LogEvent
from healer.observe.logs.window import Window


def event(time, kind=Event.MATCHED, **fields):
    return LogEvent(time, kind, "negotiator", "", "log", time, "", fields)


def test_below_the_bound_nothing_is_touched():
    window, events = Window(100), [event(time) for time in range(100)]
    window.extend(events)
    assert (window.events, window.thinned) == (events, False)


def test_like_events_are_counted_and_rare_ones_kept():
    window = Window(100)
    window.extend([event(0, Event.CYCLE_ABORTED)])
    window.extend(event(time, slot=f"slot{time % 3}") for time in range(1, 5001))
    assert len(window.events) <= 100
    assert sum(kept.count for kept in window.events) == 5001
    times = [kept.time for kept in window.events]
    assert times == sorted(times)
    assert times[:4] + times[-2:] == [0, 1, 2, 3, 4999, 5000]


def test_a_job_matched_again_and_again_survives_a_flood_of_others():
    window = Window(300)
    jobs = (f"{time}.0" if time % 2000 != 7 else "stuck" for time in range(20_000))
    window.extend(event(time, job=job) for time, job in enumerate(jobs))
    assert sum(kept.count for kept in window.events if kept.fields["job"] == "stuck") >= 8
