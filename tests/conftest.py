import os
import signal
from pathlib import Path

import pytest

# A shell's background job ignores SIGINT, which the tests of Ctrl-C send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets, which their licences keep out of the repository."""
    if not os.environ.get("MARKOVIA_DATA"):
        pytest.skip("MARKOVIA_DATA does not name the folder of reference data")
    return Path(os.environ["MARKOVIA_DATA"])
