"""The kinds of array that NumPy users have, and other DLPack producers."""

import array

import lastbit as lb
import numpy as np
import pytest
from support import BFLOAT16, Producer, assert_same

SQUARES = np.array([1.0, 4.0, 9.0])
ROOTS = np.array([1.0, 2.0, 3.0])


@pytest.fixture(params=["single", "fused"])
def sqrt(request):
    return lb.sqrt if request.param == "single" else lb.fuse(lambda x: lb.sqrt(x))


def test_scalars_and_0d_arrays_stay_what_they_are(sqrt):
    for kind in np.float16, BFLOAT16.type, np.float32, np.float64:
        assert (type(sqrt(kind(4))), sqrt(kind(4))) == (kind, 2)
    assert type(sqrt(np.int8(4))) is np.float64
    assert type(sqrt(np.array(4.0))) is np.ndarray
    assert lb.isnan(np.float32(1)) is np.False_


@pytest.mark.parametrize("x", [[1, 4, 9], (1.0, 4.0, 9.0), array.array("d", SQUARES)], ids=type)
def test_sequences(x, sqrt):
    assert_same(sqrt(x), ROOTS)


def test_big_endian(sqrt):
    x = SQUARES.astype(">f4")
    assert_same(sqrt(x), ROOTS.astype("f4"))
    assert sqrt(x, out=x) is x
    assert lb.add_(x, x) is x
    assert x.tolist() == [2, 4, 6]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        lb.zero_(x)


def test_memory_map(tmp_path, sqrt):
    SQUARES.tofile(tmp_path / "data")
    x = np.memmap(tmp_path / "data", float, "r+")
    assert type(sqrt(x)) is np.ndarray
    assert sqrt(x, out=x) is x
    x.flush()
    assert_same(np.fromfile(tmp_path / "data"), ROOTS)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_keep_their_type(sqrt):
    class Tagged(np.ndarray):
        def __array_finalize__(self, source):
            self.tag = getattr(source, "tag", None)

    x = SQUARES.view(Tagged)
    x.tag = "kept"
    assert (type(sqrt(x)), sqrt(x).tag) == (Tagged, "kept")
    assert lb.contiguous(x) is x
    assert type(sqrt(np.matrix(SQUARES))) is np.matrix


def test_a_subclass_with_its_own_arithmetic_is_refused(sqrt):
    class Metres(np.ndarray):
        def __array_ufunc__(self, *args, **kwargs):
            return NotImplemented

    with pytest.raises(TypeError, match="Metres"):
        sqrt(SQUARES.view(Metres))


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


def test_any_dlpack_producer(sqrt):
    x = Producer(SQUARES.copy()[::-1])
    assert_same(sqrt(x), ROOTS[::-1])
    assert_same(sqrt(OldProducer(SQUARES)), ROOTS)
    assert sqrt(x, out=x) is x
    assert_same(x.values, ROOTS[::-1])
    assert_same(lb.add(x, [1, 2, 3]), np.full(3, 4.0))
    x.values.flags.writeable = False
    for immutable in x, OldProducer(SQUARES):
        with pytest.raises(ValueError, match="read-only"):
            lb.zero_(immutable)
    with pytest.raises(TypeError, match="complex128"):
        sqrt(Producer(SQUARES + 0j))


def test_a_producer_with_a_namespace_gets_its_own_kind_back(sqrt):
    class Native(Producer):
        def __array_namespace__(self):
            return self

        def from_dlpack(self, other):
            return Native(np.from_dlpack(other))

    result = sqrt(Native(SQUARES))
    assert type(result) is Native
    assert_same(result.values, ROOTS)
