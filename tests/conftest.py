import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets, which their licences keep out of the repository."""
    if not os.environ.get("MARKOVIA_DATA"):
        pytest.skip("MARKOVIA_DATA does not name the folder of reference data")
    return Path(os.environ["MARKOVIA_DATA"])
