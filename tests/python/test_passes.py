"""What the passes make of small Graphs, read from the printed Kernels."""

import re

import lastbit as lb
import numpy as np

X, ROW = np.ones((64, 1000), np.float32), np.ones(1000, np.float32)


def passes(f, *args):
    """For each pass, its shape and axes, and the names of its operations and combiners."""
    found = []
    for text in lb.fuse(f, strict=True).program(*args).split("// Pass")[1:]:
        head, _, body = text.partition("\n")
        steps = re.findall(r"= (\w+(?=\()|(?:reduce|scan) \w+)", body)
        found.append((" ".join(re.findall(r"\(.*?\)", head)), ", ".join(steps)))
    return found


def test_equal_steps_merge_and_dead_ones_go():
    def f(x):
        lb.erf(x)
        return lb.exp(x) + lb.exp(x)

    assert passes(f, X) == [("(64, 1000)", "exp, add")]


def test_a_load_takes_the_value_just_stored():
    def f(x):
        x += 1
        return x * x

    assert passes(f, X) == [("(64, 1000)", "add, mul")]


def test_a_partial_overlap_waits_for_the_store():
    def f(x):
        x[1:] += 1
        return x * 2

    assert passes(f, X) == [("(63, 1000)", "add"), ("(64, 1000)", "mul")]


def test_only_expensive_work_on_a_broadcast_operand_is_done_ahead():
    expensive = [("(1000,)", "lgamma"), ("(64, 1000)", "mul")]
    assert passes(lambda x, w: x * lb.lgamma(w), X, ROW) == expensive
    assert passes(lambda x, w: x * -w, X, ROW) == [("(64, 1000)", "neg, mul")]


def test_a_view_moves_to_the_leaves():
    assert passes(lambda x: lb.exp(x).T[::2], X) == [("(500, 64)", "exp")]


def test_reductions_share_a_pass_if_they_share_their_axes():
    assert passes(lambda x: (lb.sum(x, 1), lb.sum(x, 0), lb.max(x, 1)), X) == [
        ("(64, 1000) (1,)", "reduce add, reduce maximum"),
        ("(64, 1000) (0,)", "reduce add"),
    ]


def test_a_rows_results_are_used_in_its_own_pass():
    assert passes(lambda x: x - lb.mean(x, 0), X) == [("(64, 1000) (0,)", "reduce add, div, sub")]
    assert passes(lambda x: lb.cumsum(lb.exp(x)) / lb.sum(x, 1, True), X) == [
        ("(64, 1000) (1,)", "exp, scan add, reduce add, div")
    ]


def test_a_row_too_long_to_keep_takes_a_pass_for_each_sweep():
    x = np.broadcast_to(ROW, (1000, 1000)).ravel()
    assert [steps for _, steps in passes(lambda x: x / lb.sum(x), x)] == ["reduce add", "div"]


def test_a_later_sweep_keeps_an_expensive_value():
    def shares(x):
        return lb.erf(x) / lb.sum(lb.erf(x), 1, True)

    assert passes(shares, X) == [("(64, 1000) (1,)", "erf, reduce add, div")]
