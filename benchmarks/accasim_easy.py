"""Runs AccaSim's EASY on an SWF log, on 100 one-core nodes with per-job output on. speed.py times it.

python benchmarks/accasim_easy.py LOG.swf FOLDER
"""

import collections
import collections.abc
import json
import sys
from pathlib import Path

collections.Mapping = collections.abc.Mapping  # AccaSim 1.1.3 predates Python 3.10

from accasim.base.allocator_class import FirstFit  # noqa: E402
from accasim.base.scheduler_class import EASYBackfilling  # noqa: E402
from accasim.base.simulator_class import Simulator  # noqa: E402

log, folder = sys.argv[1], Path(sys.argv[2])
system = folder / "system.json"
system.write_text(json.dumps({"groups": {"node": {"core": 1}}, "resources": {"node": 100}}))
dispatcher = EASYBackfilling(FirstFit())
Simulator(log, str(system), dispatcher, RESULTS_FOLDER_PATH=str(folder), LOG_LEVEL="ERROR").start_simulation()
