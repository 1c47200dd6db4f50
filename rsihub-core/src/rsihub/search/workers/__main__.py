"""A worker's start, which every run waits for."""

import gc

gc.disable()  # Imports make many objects, and no garbage.
from rsihub.search.workers.worker import main  # noqa: E402

gc.freeze()
gc.enable()
main()
