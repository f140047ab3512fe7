"""`python -m berth`, by which the launcher starts its children in its own environment."""

import sys

from berth.cli import main

sys.exit(main())
