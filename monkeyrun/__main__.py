"""`python -m monkeyrun`."""

import sys

from monkeyrun.cli import main

if __name__ == "__main__":
    sys.exit(main())
