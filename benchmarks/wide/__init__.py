"""Every way in, timed on two boards. The tests supply a valid request for each operation."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))
