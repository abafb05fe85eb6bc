"""The summary that `condor_q -analyze` and `-better-analyze` print, in each version's words."""

import re

_HEADING = re.compile(r"\s*(\d{1,12})\.(\d{1,12}): +Run analysis summary")
_COUNT = re.compile(r"\s*(\d{1,9}) (?:slots? |machines? )?((?:are|is|match|reject|would)\b.*)")
_MEANINGS = {
    "unknown": re.compile(r"for unknown"),
    "available": re.compile(r"are (?:available|able) to|are willing to"),
}
_SUMMARY = re.compile(r"\s*(\d{1,12}\.\d{1,12}) +\d+/\d+ +\d+ +\d+ +[\d/]+ +\d+ +(\d{1,9}) \S+\s*$")
_UNKNOWN_ALONE = re.compile(
    r"\s*(\d{1,9}) (?:match,? )+but reject the job for unknown reasons\.?\s*$"
)
_NOT_WAITING = re.compile(
    r"\s*(\d{1,12})\.(\d{1,12}): +(?:Request|Job) is (?:running|being serviced|held|removed|compl)"
)
_OTHER = re.compile(
    r"\s*(?:The Requirements expression for |\d+\.\d+: +(?:Request|Job) "
    r"|Last (?:successful|failed) match|Reason for last match failure)"
)


class Analysis:
    """Fed line by line."""

    def __init__(self) -> None:
        self.found: list[tuple[int, list[str], dict[str, str]]] = []  # line, words, fields
        self.not_waiting: set[str] = set()  # machines are counted for these jobs too
        self._distance = 99

    def take(self, text: str, number: int) -> bool:
        """Whether this line is the tool's."""
        self._distance += 1
        if state := _NOT_WAITING.match(text):
            self.not_waiting.add(f"{int(state[1])}.{int(state[2])}")
        if heading := _HEADING.match(text):
            job = f"{int(heading[1])}.{int(heading[2])}"
            self.found.append((number, [], {"job": job, "available": "0", "unknown": "0"}))
        elif row := _SUMMARY.match(text):
            fields = {"job": row[1], "available": row[2], "unknown": "0"}
            self.found.append((number, [f"{row[2]} available"], fields))
        elif self._distance > 3 and (alone := _UNKNOWN_ALONE.match(text)):
            fields = {"job": "?", "available": "0", "unknown": alone[1]}
            self.found.append((number, [" ".join(text.split())], fields))
        elif self._distance <= 3 and (count := _COUNT.match(text)):
            _, said, fields = self.found[-1]
            said += [" ".join(text.split())[:200]] * bool(int(count[1]) and len(said) < 9)
            fields.update(
                {name: count[1] for name, words in _MEANINGS.items() if words.search(text)}
            )
        else:
            return bool(_OTHER.match(text))
        self._distance = 0
        return True
