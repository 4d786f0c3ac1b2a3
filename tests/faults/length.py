"""Whether this is the quick, seeded form of the fault tests or the long one of ``scripts/faults``."""

import os

LONG = "FUZZ_EXAMPLES" in os.environ
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 30))
