"""PyTorch has no hook for its limit, and tells each thread of it only once. So this wraps it."""

import functools

import torch

from lastbit import _core

_set_num_threads = torch.set_num_threads


@functools.wraps(_set_num_threads)
def set_num_threads(count: int, /) -> None:
    _set_num_threads(count)
    _core.follow_thread_limit(torch.get_num_threads())


_core.follow_thread_limit(torch.get_num_threads())
vars(torch)["set_num_threads"] = set_num_threads
