#!/usr/bin/env python
"""The same commands as the `berth` console script."""

import sys

from berth.cli import main

if __name__ == "__main__":
    sys.exit(main())
