"""Taking secrets out of text before it is shown, sent or stored.

HTCondor quotes claim ids, tokens, a job's arguments and its URLs in log lines and hold reasons.
The program's path and the server's name stay, because they are the diagnosis.
"""

import re

HIDDEN = "[hidden]"

_JOB_TEXT = (
    r"(?:Pre|Post|ToolDaemon|JavaVM|Orig|orig_|SUBMIT_|remote_)?(?:Arg(?:ument)?s|Env(?:ironment)?)"
)
_PRIVATE_ATTRIBUTE = re.compile(_JOB_TEXT, re.IGNORECASE)
# How HTCondor ends "Failed to execute 'PROGRAM' with arguments ...".
_WHY_NOT_EXECUTED = (
    r"(?:invalid interpreter \([^)]*\) specified on first line of script )?\(errno=\d+: '"
    r"|(?:No such file or directory|Permission denied|Exec format error|Text file busy"
    r"|Input/output error|Stale file handle|Cannot allocate memory|Not a directory)(?![^:]*: )"
)
_REST_OF_URL = r"""(?:\S*[^\s)\]'",.:;|])?"""

# Each has a piece of text that must be there, which is far cheaper to look for than the pattern.
_RULES = tuple(
    (sign, re.compile(pattern, re.DOTALL), replacement)
    for sign, pattern, replacement in (
        ("#", r"(#\d+#\d+#)(?:\[[^\]]*\]?)?[0-9A-Za-z]*(?:\.\.\.)?", r"\1..."),  # a claim's key
        ("eyJ", r"eyJ[\w-]{8,}(?:\.[\w-]*){0,2}", "[token]"),
        (" with arguments ", rf"' with arguments .*[: ](?={_WHY_NOT_EXECUTED})", "': "),
        (" with arguments ", r"' with arguments .*", "'"),
        (
            "Create_Process(",
            r"(Create_Process\([^,()]*,)(?:.*(?=, \.\.\.\) failed)|.*)",
            rf"\1{HIDDEN}",
        ),
        ("About to exec ", r"(About to exec (?:\w+ script: )?\S+) .*", r"\1"),
        (' = "', rf'\b({_JOB_TEXT} = ")(?:[^"\\]|\\.)*', rf"\1{HIDDEN}"),  # in a job's ad
        ("Env = ", r"(Env = )\w+=.*", rf"\1{HIDDEN}"),
        ("JavaProc: Args=", r"(JavaProc: Args=).*", rf"\1{HIDDEN}"),
        ("docker", r"(\S*docker (?:create|run|exec)) -.*", r"\1"),
        ("://", r"://(?:[^\s/:@\[]*:(?!\d+/)[^\s,]*|[^\s/]*)@", "://"),  # a user and a password
        ("://", rf"(://[^\s?#]{{1,2000}})[?#](?=\S){_REST_OF_URL}", r"\1"),  # a query
        # A downloaded file is named after the end of its URL, query included.
        ("?", rf"(/[^\s/?<>]{{1,255}})\?[\w.%-]+={_REST_OF_URL}", r"\1"),
    )
)


def redact(text: str) -> str:
    """The text without keys, tokens, a job's arguments, or the credentials and query of a URL."""
    for sign, pattern, replacement in _RULES:
        if sign in text:
            text = pattern.sub(replacement, text)
    return text


def is_private(attribute: str) -> bool:
    """Whether a job's attribute holds arguments or an environment, such as `PreArguments`."""
    return bool(_PRIVATE_ATTRIBUTE.fullmatch(attribute))
