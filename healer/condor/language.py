"""The ClassAd language as the daemons speak it, for commands that have no pool.

Until HTCondor has been configured, the library lacks functions such as `stringListMember`, and
does not look for a bare name in the other ad of a match.
"""

import os
import sys

from healer.condor.bindings import htcondor

# No file is read, since a broken one would end the process, and no name is looked up.
_UNCONFIGURED = {
    "CONDOR_CONFIG": os.devnull,
    "_CONDOR_NO_DNS": "true",
    "_CONDOR_DEFAULT_DOMAIN_NAME": "invalid",
    "_CONDOR_NETWORK_HOSTNAME": "healer.invalid",
}


def load() -> None:
    if "htcondor2" in sys.modules:
        return
    saved = dict(os.environ)
    os.environ.update(_UNCONFIGURED)
    try:
        htcondor()
    finally:
        os.environ.clear()
        os.environ.update(saved)
