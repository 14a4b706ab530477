"""Passes on thread limits that are set through other libraries, each once it is imported.

They reach OpenMP only on the thread that sets them, and lastbit may be called on any.
"""

from lastbit import _core
from lastbit._after_import import import_after

import_after("torch", f"{__name__}.torch")
import_after("threadpoolctl", f"{__name__}.threadpoolctl")
_core.get_process_thread_limit()  # takes up a limit that was set before this import
