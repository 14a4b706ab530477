"""The Random row: the stream, its independence of how it is computed, its statistics and rules."""

import hashlib
import pickle

import lastbit as lb
import numpy as np
import pytest
from lastbit import _core, _random
from random_model import Stream, philox
from scipy import special, stats
from support import BFLOAT16, DTYPES, FLOATS, assert_same

KEYS = {"seed": 0x0123456789ABCDEF, "sequence": 0xFEDCBA9876543210}
# In a block, across the counter's first word, and across the end of the stream.
OFFSETS = [0, 1, 4, 7, 2**34 - 301, 2**35 - 300, 2**64 - 299]
UNLIKELY = 1e-4  # the level of the statistical tests, which are seeded


def coin_like(x, **options):
    return lb.bernoulli_like(x, 0.3, **options)


DRAWS = [lb.uniform_like, lb.normal_like, coin_like]


def blank(shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def test_the_model_gives_the_known_answers_of_philox():
    pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]
    for words, answer in [
        ([0] * 6, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ([2**32 - 1] * 6, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (pi, (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)),
    ]:
        assert philox(words[:4], words[4:]) == answer


def test_draws_hold_the_known_answers_of_philox(device):
    x = device.put(blank(4, np.float64))
    words = device.get(lb.uniform_like(x, seed=0)) * 2**32 // 1
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]

    # The counter made of pi's digits is a block of short words.
    keys = {"seed": 0x299F31D0A4093822, "sequence": 0x0370734413198A2E}
    shorts = np.array([0xFE09, 0xD16C, 0xCCEB, 0x94FD, 0xE420, 0x5001, 0x6EA1, 0x2412])
    for step in (0, 1):
        p = device.put((shorts + step) / 2**16)
        assert all(device.get(lb.bernoulli(p, offset=8 * 0x05A308D3243F6A88, **keys)) == step)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_and_bernoulli_follow_the_model(device, dtype, rng):
    p = rng.random(1500).astype(dtype)
    x = device.put(p)
    for offset in OFFSETS:
        model, keys = Stream(p.size, offset=offset, **KEYS), {"offset": offset, **KEYS}
        assert_same(device.get(lb.uniform_like(x, **keys)), model.uniform(dtype), offset)
        assert_same(device.get(lb.bernoulli(x, **keys)), model.bernoulli(p).astype(dtype), offset)
        assert_same(device.get(coin_like(x, **keys)), model.bernoulli(0.3).astype(dtype), offset)


@pytest.mark.parametrize("offset", [0, 3])
def test_normal_follows_the_model_into_the_tails(device, offset):
    tail, sign = Stream(400_000, offset=offset, **KEYS).tail()
    expected = -sign * special.ndtri(tail)
    drawn = {
        dtype.name: device.get(
            lb.normal_like(device.put(tail.astype(dtype)), offset=offset, **KEYS)
        )
        for dtype in FLOATS
    }
    np.testing.assert_allclose(drawn["float64"], expected, rtol=2e-15, atol=0)
    # In float32 the probability is that of the high word alone, and is rounded.
    shift = (2**-33 + tail * 2**-24) / stats.norm.pdf(expected)
    assert np.all(abs(drawn["float32"] - expected) < abs(expected) * 2**-23 + shift)
    far = tail < 2**-17
    assert far.sum() >= 3
    np.testing.assert_allclose(drawn["float32"][far], expected[far], rtol=2**-23)
    for half in FLOATS[:2]:
        assert_same(drawn[half.name], drawn["float32"].astype(half))


def test_a_tie_is_broken_at_full_precision(device):
    # Each p is just to one side of its draw, so that every element takes the rare path.
    model = Stream(700, offset=5, **KEYS)
    edge = (model.short + model.uniform(np.float64)) / 2**16
    for side in (0, 1):
        p = np.nextafter(edge, side)
        assert all(device.get(lb.bernoulli(device.put(p), offset=5, **KEYS)) == side)
        near = edge.astype(np.float32)
        drawn = lb.bernoulli(device.put(near), offset=5, **KEYS)
        assert_same(device.get(drawn), model.bernoulli(near).astype(np.float32))
        # A number is not rounded to the array's dtype, nor to float32.
        x = device.put(blank(700, BFLOAT16))
        for k in (0, 333, 699):
            assert device.get(lb.bernoulli_like(x, p[k], offset=5, **KEYS))[k] == side


def test_seeded_draws_are_frozen(device):
    def digest(draw, dtype):
        values = device.get(draw(device.put(blank(300_000, dtype)), seed=2024, sequence=1))
        return hashlib.sha256(values.tobytes()).hexdigest()[:12]

    frozen = ["2163c59214f3", "1c4c29829848", "3f69de29c237", "902dcde99997"]
    assert [digest(lb.uniform_like, dtype) for dtype in FLOATS] == frozen
    assert digest(coin_like, np.uint8) == "102061d5ba3b"


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("float64")], ids=str)
def test_layout_does_not_matter(device, draw, dtype):
    for shape, axes in [((72, 200), (1, 0)), ((5, 37, 19), (2, 0, 1)), ((3, 5, 160), (1, 0, 2))]:
        x = device.permute(device.put(blank(shape, dtype)), axes)
        drawn = draw(x, **KEYS)
        assert device.strides(drawn) == device.strides(x)
        flat = draw(blank(np.prod(shape), dtype), **KEYS)
        assert_same(device.get(drawn), flat.reshape(x.shape))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_single_draw_is_the_fused_one(device, dtype, rng):
    p = device.put(rng.random(7).astype(np.float16))
    draws = [*DRAWS, lb.bernoulli, lambda x, **keys: lb.bernoulli_like(x, p, **keys)]
    for draw in draws:
        for shape in [(7,), (5, 7)]:
            x = device.put(rng.random(shape).round().astype(dtype))
            fused = lb.fuse(draw)(x, offset=5, **KEYS)
            assert_same(device.get(draw(x, offset=5, **KEYS)), device.get(fused))


def test_in_place_on_any_view(device):
    views = [np.s_[:, 1:], np.s_[::2, ::3], np.s_[:, :7], np.s_[3, 5:], np.s_[3, 4, ...], np.s_[:0]]
    for view in views + ([] if device.is_torch else [np.s_[::-1, ::-1]]):
        expected = np.full((40, 301), 7, np.float16)
        x = device.put(expected)
        part = x[view]
        assert lb.bernoulli_(part, 0.3, **KEYS) is part
        expected[view] = Stream(expected[view].size, **KEYS).bernoulli(0.3).reshape(part.shape)
        assert_same(device.get(x), expected, view)


@pytest.mark.parametrize("draw", DRAWS)
def test_threads_do_not_matter(draw, set_threads):
    set_threads(1)
    alone = draw(blank(500_003), offset=3, **KEYS)
    set_threads(3)
    assert_same(draw(blank(500_003), offset=3, **KEYS), alone)


@pytest.mark.parametrize("name", ["uniform_like", "normal_like", "bernoulli_like"])
def test_shards_agree_with_the_whole(device, name):
    whole = _random.draw(name, blank((30, 500)), 0.3, 1, 2, 3, None)
    for top, bottom, left, right in [(7, 19, 0, 500), (2, 30, 101, 400), (0, 30, 8, 56)]:
        x = device.put(blank((bottom - top, right - left)))
        shard = _random.record_draw(
            name, x, 0.3, 1, 2, 3 + top * 500 + left, None, strides=(500, 1)
        )
        assert_same(device.get(shard), whole[top:bottom, left:right])


def test_distributions():
    x = blank(200_000)
    for dtype in (np.float32, np.float64):
        assert stats.kstest(lb.uniform_like(x, seed=1, dtype=dtype), "uniform").pvalue > UNLIKELY
        assert stats.kstest(lb.normal_like(x, seed=2, dtype=dtype), "norm").pvalue > UNLIKELY


def count(condition, size):
    """How often a condition holds of an array of this size, which is never stored."""
    x = np.broadcast_to(blank((), BFLOAT16), size)
    return int(lb.fuse(lambda x: lb.sum(condition(x), dtype="int64"))(x))


def assert_binomial(hits, size, p):
    law = stats.binom(size, p)
    assert law.ppf(UNLIKELY) <= hits <= law.isf(UNLIKELY), f"{hits} for {law.mean()}"


@pytest.mark.parametrize("sign", [-1, 1])
def test_normal_tails(sign):
    hits = count(lambda x: sign * lb.normal_like(x, seed=3, dtype="float32") > 4.4, 2**25)
    assert_binomial(hits, 2**25, special.ndtr(-4.4))


@pytest.mark.parametrize("p", [0, 1e-9, 3e-6, 1e-3, 0.5, 0.999, 1 - 3e-6, 1 - 1e-9, 1])
def test_bernoulli_rate_in_16_bits(p):
    assert_binomial(count(lambda x: lb.bernoulli_like(x, p, seed=4), 2**25), 2**25, p)


def test_a_rate_of_one_in_a_billion(device):
    chunks, size = 8, 2**32 if device.on_gpu else 2**26
    x = device.put(blank((), np.float16))
    x = device.module.broadcast_to(x, (size,))
    total = lb.fuse(
        lambda x, k: lb.sum(lb.bernoulli_like(x, 1e-9, seed=5, sequence=k), dtype="float32")
    )
    hits = sum(int(total(x, k)) for k in range(chunks))
    assert hits > 0
    assert_binomial(hits, chunks * size, 1e-9)


def test_neighbours_are_independent():
    x = blank(100_000)
    first = lb.uniform_like(x, seed=6)
    others = [lb.uniform_like(x, seed=6, offset=k) for k in (1, 2, 4, 2**34)]
    others += [lb.uniform_like(x, seed=seed) for seed in (7, 6 + 2**32)]
    others += [lb.uniform_like(x, seed=6, sequence=sequence) for sequence in (1, 2**32)]
    for other in others:
        cells = np.bincount((first * 16).astype(int) * 16 + (other * 16).astype(int), minlength=256)
        assert stats.chisquare(cells).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_stays_inside_at_the_extreme_words(device, dtype):
    x = device.put(blank(1, dtype))
    for offset, is_high in [(44126575, True), (71035964, False)]:
        model = Stream(1, 0, offset=offset)
        assert (model.high ^ (2**32 - 1) * is_high) < 2**7
        drawn = device.get(lb.uniform_like(x, seed=0, offset=offset))
        assert 0 < drawn[0] < 1
        assert_same(drawn, model.uniform(dtype))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_later_steps_see_a_16_bit_draw_unrounded(device, dtype):
    x = device.put(blank(50_000, dtype))
    single = Stream(50_000, 8).uniform(np.float32)

    @lb.fuse
    def steps(x):
        u = lb.uniform_like(x, seed=8)
        return 1 - u, lb.stop_gradient(u), lb.astype(u, "float32")

    rest, stored, cast = map(device.get, steps(x))
    assert_same(rest, (1 - single).astype(dtype))
    assert_same(stored, Stream(50_000, 8).uniform(dtype))
    assert_same(cast, stored.astype(np.float32))
    narrowed = lb.fuse(lambda x: lb.astype(lb.uniform_like(x, seed=8, dtype="float32"), x.dtype))
    assert_same(device.get(narrowed(x)), single.astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_probabilities_outside_the_range(device, dtype):
    p = device.put(np.array([0, -0.0, 1, -1e-30, 1.0000001, np.nan, np.inf, -np.inf], np.float32))
    bad = np.nan if dtype in FLOATS else 0
    drawn = lb.bernoulli(p, dtype=device.dtype(dtype))
    assert_same(device.get(drawn), np.array([0, 0, 1] + [bad] * 5).astype(dtype))


def test_dtypes_and_broadcasting(library):
    x, p = library.put(blank((50, 3), np.int32)), library.put(np.array([0, 1, 0], np.int8))
    assert_same(library.get(lb.bernoulli_like(x, p)), np.tile(np.int32([0, 1, 0]), (50, 1)))
    assert_same(library.get(lb.bernoulli(p)), np.int8([0, 1, 0]))
    assert lb.normal_like(x).dtype == lb.exp(x).dtype
    drawn = lb.uniform_like(x, seed=library.put(np.int64(9)))
    assert type(drawn) is type(x)
    assert_same(library.get(drawn), library.get(lb.uniform_like(x, seed=np.uint8(9))))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "bernoulli: .*bernoulli_like", lambda x: lb.bernoulli(0.9)),
        (TypeError, "bernoulli: .*shape", lambda x: lb.bernoulli(np.float32(0.9))),
        (TypeError, "normal_like: dtype", lambda x: lb.normal_like(x, dtype="int32")),
        (TypeError, "seed must be an integer", lambda x: lb.bernoulli_(x, 0.5, seed=1.0)),
        (TypeError, "seed must be an integer", lambda x: lb.bernoulli_(x, 0.5, seed=blank(()))),
        (ValueError, "seed must be one", lambda x: lb.bernoulli_(x, 0.5, seed=blank(3, int))),
        (ValueError, "seed is -1", lambda x: lb.bernoulli_(x, 0.5, seed=-1)),
        (ValueError, "offset is", lambda x: lb.bernoulli_(x, 0.5, offset=2**64)),
        (ValueError, "bernoulli_: p is outside", lambda x: lb.bernoulli_(x, 1 + 2**-52)),
        (ValueError, "p is outside", lambda x: lb.bernoulli_(x, -1e-300)),
        (ValueError, "p is outside", lambda x: lb.bernoulli_(x, np.float32("nan"))),
        (ValueError, "p has shape", lambda x: lb.bernoulli_(x, blank((2, 3)))),
        (ValueError, "read-only", lambda x: lb.bernoulli_(np.broadcast_to(x, (3,)), 0.5)),
    ],
)
def test_refusals(error, message, call):
    x = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        call(x)
    assert all(x == 7)


def dropout(x, bias, **keys):
    return lb.gelu(x + bias) * lb.bernoulli_like(x, 0.75, **keys) / 0.75


def test_dropout_is_one_pass_whatever_the_numbers(device, rng):
    x, bias = (device.put(rng.random(shape, np.float32)) for shape in [(33, 200), 200])
    fused = lb.fuse(dropout)
    for offset in (0, 5):
        expected = device.get(lb.gelu(x + bias)) * device.get(
            lb.bernoulli_like(x, 0.75, seed=1, offset=offset)
        )
        assert_same(device.get(fused(x, bias, seed=1, offset=offset)), expected / np.float32(0.75))
    program = fused.program(x, bias, seed=1)
    assert program.count("Pass") == 1
    assert program == fused.program(x, bias, seed=2, sequence=3, offset=4)


def test_gradients_see_the_forward_draws(device, rng):
    x, bias = (device.put(1 + rng.random(shape)) for shape in [(33, 200), 200])
    value, gradient = map(device.get, lb.value_and_grad(dropout)(x, bias))
    assert 0.7 < np.mean(value != 0) < 0.8
    assert_same(gradient != 0, value != 0)
    value, tangent = map(device.get, lb.jvp(dropout, (x, bias), (x, None)))
    assert_same(tangent != 0, value != 0)

    gradient, _ = lb.vjp(lambda x, b: dropout(x, b, seed=1), (x, bias), x)
    assert_same(device.get(gradient) != 0, device.get(dropout(x, bias, seed=1)) != 0)
    with pytest.raises(ValueError, match=r"vjp: .*no seed"):
        lb.vjp(dropout, (x, bias), x)
    assert not device.get(lb.grad(lambda p: lb.bernoulli(p / 2))(x)).any()


def test_equal_streams_are_refused_in_one_function():
    @lb.fuse
    def pair(x, first, **second):
        return lb.uniform_like(x, seed=first), lb.uniform_like(x, **second)

    x, seed = blank(100), np.array(1)
    for same in (1, seed):
        with pytest.raises(ValueError, match="same seed, sequence and offset"):
            pair(x, same, seed=same)
    for first, second in [
        (1, {"seed": 1, "sequence": 1}),
        (1, {"seed": 1, "offset": 100}),
        (None, {}),
    ]:
        assert np.all(np.not_equal(*pair(x, first, **second)))


def test_a_draw_is_the_same_in_every_pass(device):
    @lb.fuse
    def shares(x):
        u = lb.uniform_like(x)
        return u / lb.sum(u, axis=1, keepdims=True)

    totals = device.get(shares(device.put(blank((9, 1001), np.float64)))).sum(axis=1)
    np.testing.assert_allclose(totals, 1, rtol=1e-14)


def test_recordings_keep_their_draws():
    x = blank(100)
    for seed in (None, 1):
        recording, _ = _core.record(lb.normal_like, "f", (x,), {"seed": seed})
        copy = pickle.loads(pickle.dumps(recording))
        assert (copy.has_draws, copy.holds_fresh_seed) == (True, seed is None)
        assert_same(lb.fuse(lambda x, copy=copy: copy.replay([x])[0])(x), recording.run([x])[0])
    assert not _core.record(lb.exp, "f", (x,), {})[0].has_draws


def test_no_seed_is_a_fresh_one(library):
    x = library.put(blank(8, np.float64))
    assert len({library.get(lb.uniform_like(x)).tobytes() for _ in range(20)}) == 20


def test_tensors_take_fresh_seeds_from_pytorch(library):
    if not library.is_torch:
        pytest.skip("the library's generator is not used")
    x = library.put(blank(8)).requires_grad_()

    def two_draws(seed):
        library.module.manual_seed(seed)
        return [lb.normal_like(x).tolist() for _ in range(2)]

    assert two_draws(1) == two_draws(1) != two_draws(2)
    assert not lb.normal_like(x).requires_grad
    library.module.manual_seed(1)
    fused = lb.fuse(lb.normal_like)(x).tolist()
    with library.module.inference_mode():
        assert [fused, lb.normal_like(x).tolist()] == two_draws(1)


def test_graphs_draw_afresh_or_refuse(library):
    if not library.on_gpu:
        pytest.skip("graphs are CUDA's")
    x, module = library.put(blank(64)), library.module
    lb.uniform_like(x)
    if library.is_torch:
        graph = module.cuda.CUDAGraph()
        with module.cuda.graph(graph):
            fresh, seeded = lb.uniform_like(x), lb.uniform_like(x, seed=1)
        replays = set()
        for _ in range(3):
            graph.replay()
            replays.add(library.get(fresh).tobytes())
            assert_same(library.get(seeded), Stream(64, 1).uniform(np.float32))
        assert len(replays) == 3
        return
    with module.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            with pytest.raises(ValueError, match="graph would repeat"):
                lb.uniform_like(x)
        finally:
            stream.end_capture()
