"""How often the interval of `compare` holds the true difference between simulated detectors."""

import sys

from common import HERE, table

sys.path.insert(0, str(HERE.parent))
from tests.evaluation.simulated import coverage

TRIALS = 1000
CASES = {
    "middling detectors": ((0.5, 1.0), {}),
    "equal ones": ((1.0, 1.0), {}),
    "nearly perfect ones": ((2.5, 3.0), {}),
    "20 taxa, 3 grains a slide": ((1.0, 1.5), {"taxa": 20, "grains": 3}),
    "very unequal slides of 30 grains": ((0.5, 1.0), {"grains": 30, "spread": 1.5}),
}
SLIDES = (5, 10, 20, 50)

if __name__ == "__main__":
    table(
        ("detectors", *(f"{count} slides" for count in SLIDES)),
        (
            (name, *(f"{coverage(n, skills, TRIALS, **more)[0]:.1%}" for n in SLIDES))
            for name, (skills, more) in CASES.items()
        ),
    )
