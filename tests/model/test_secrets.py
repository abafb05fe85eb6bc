"""What is cut from HTCondor's messages, and what stays because it is the diagnosis."""

import pytest

from healer.model.secrets import redact

NOT_FOUND = "(errno=2: 'No such file or directory')"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            f"Failed to execute '/opt/fit' with arguments -p s3cret: a: b: {NOT_FOUND}",
            f"Failed to execute '/opt/fit': {NOT_FOUND}",
        ),
        (
            "Failed to execute '/opt/fit' with arguments s3cret: Permission denied Code 6",
            "Failed to execute '/opt/fit': Permission denied Code 6",
        ),
        ("Failed to execute '/opt/fit' with arguments -p: s3cr", "Failed to execute '/opt/fit'"),
        (
            f"Create_Process(/opt/fit,-p s3,cret, ...) failed: {NOT_FOUND}",
            f"Create_Process(/opt/fit,[hidden], ...) failed: {NOT_FOUND}",
        ),
        ("Create_Process(/opt/fit,-p s3cr", "Create_Process(/opt/fit,[hidden]"),
        ("About to exec /opt/fit --token s3cret", "About to exec /opt/fit"),
        ('Args = "-p \\"s3cret\\""; Cmd = "/a"', 'Args = "[hidden]"; Cmd = "/a"'),
        ("Env = KEY=s3cret HOME=/a", "Env = [hidden]"),
        ("Running: /usr/bin/docker create --env K=s3cret x", "Running: /usr/bin/docker create"),
        ("( URL file = https://ann:s3@cr/et@data.test/a )", "( URL file = https://data.test/a )"),
        ("s3://data.test:81/a?sig=s3cret&b=c), again", "s3://data.test:81/a), again"),
        ("https://s3cret@data.test#s3cret.", "https://data.test."),
        ("open /scratch/dir_7/a.txt?token=s3cret: denied", "open /scratch/dir_7/a.txt: denied"),
    ],
)
def test_secrets_go_and_the_diagnosis_stays(text, left):
    assert redact(text) == redact(left) == left


@pytest.mark.parametrize(
    "text",
    [
        "<10.0.0.1:9618?addrs=10.0.0.1-9618&alias=n1.test&sock=startd_1>",
        "https://data.test:8443/users/ann@site/a.txt",
        "docker://registry.test/image@sha256:0a1b",
        'Memory/Cpus =?= 4 && CondaEnv = "ml"',
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text
