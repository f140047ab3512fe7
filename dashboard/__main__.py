"""`python -m dashboard`, by which the launcher starts its children in its own environment."""

import sys

from dashboard.cli import main

sys.exit(main())
