"""Lists lastbit among threadpoolctl's OpenMP libraries, with a limit for the whole process."""

import threadpoolctl

from lastbit import _core


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "openmp"
    internal_api = "lastbit"
    filename_prefixes = ("_core.",)
    check_symbols = ("lastbit_module",)

    def get_num_threads(self) -> int:
        return _core.get_process_thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        _core.set_process_thread_limit(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(Controller)
