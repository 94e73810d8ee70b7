"""`python -m markovia`."""

import sys

from markovia.cli import main

if __name__ == "__main__":
    sys.exit(main())
