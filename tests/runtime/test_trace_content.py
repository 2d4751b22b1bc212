"""Keys, keyed hashes, chunks' fingerprints, and sampling."""

import base64
import hashlib
import itertools
import json
import os
import random
import subprocess
import sys

import pytest
from harness import REPO
from recorder_rig import load
from vpatch.trace.content import Encoder, Text
from vpatch.trace.key import Key

HASHES = [hashlib.sha256(b"%d" % number).digest() for number in range(6400)]


def tokens(seed, count):
    return random.Random(seed).choices(range(150_000), k=count)


def eights(text):
    data = base64.b64decode(text)
    return [data[at : at + 8] for at in range(0, len(data), 8)]


def blocks(hashes=HASHES, key="secret", sample=1):
    """By position."""
    fields = json.loads(b"{%s}" % Encoder(Key(key), sample).blocks(hashes))
    return dict(zip(fields["block_positions"] or itertools.count(), eights(fields["block_hashes"])))


def chunks(text, key="secret", sample=1, media=(), adapter=None, salt=None):
    """By their first token. The last byte of each is its length."""
    encoder = Encoder(Key(key), sample)
    fields = json.loads(b"{%s}" % encoder.chunks(Text(text, len(text), media), adapter, salt))
    found = eights(fields["chunks"])
    starts = fields["chunk_positions"] or itertools.accumulate([0, *(one[7] for one in found)])
    return dict(zip(starts, found))


def shared_tokens(first, second):
    known = set(first.values())
    return sum(one[7] for one in second.values() if one in known)


@pytest.mark.parametrize(
    ("hashes", "written"),
    [
        ([bytes(range(32))], [bytes(range(24, 32))]),
        ([bytes(range(16))], [bytes(range(8, 16))]),
        ([-1, 2**200 + 1], [b"\xff" * 8, bytes(7) + b"\x01"]),
        ([], []),
    ],
    ids=["sha256", "xxhash", "numbers", "none"],
)
def test_with_no_key_a_hash_is_its_low_64_bits(hashes, written):
    assert list(blocks(hashes, key=None).values()) == written
    assert len(set(blocks(hashes).values()) - set(written)) == len(written)


def test_nothing_that_is_written_can_be_computed_without_the_key():
    text = tokens(0, 200_000)
    for sample in (1, 64):
        for write in (lambda **given: blocks(**given), lambda **given: chunks(text, **given)):
            ours, guessed = write(sample=sample), write(key=None, sample=sample)
            assert ours == write(sample=sample)
            assert not set(ours.values()) & set(guessed.values())
    # Nor do the positions give a guess away.
    assert len(blocks(sample=64).keys() & blocks(key="other", sample=64).keys()) < 10
    assert len(chunks(text).keys() & chunks(text, key="other").keys()) < 0.1 * len(chunks(text))


def test_a_sample_is_one_in_n_of_the_whole():
    text = tokens(1, 6400 * 32)
    for whole, sampled in [(blocks(), blocks(sample=64)), (chunks(text), chunks(text, sample=64))]:
        assert sampled.items() <= whole.items()
        assert 70 < len(sampled) < 130


@pytest.mark.parametrize("seed", range(8))
def test_chunks_survive_a_shift_and_a_reordering(seed):
    key, parts = f"key {seed}", [tokens(f"{seed} {part}", 1000) for part in range(8)]
    first = chunks([*itertools.chain(*parts)], key)
    assert 26 < 8000 / len(first) < 38
    assert shared_tokens(first, chunks([5, 6, 7, *itertools.chain(*parts)], key)) > 7800
    assert shared_tokens(first, chunks([*itertools.chain(*parts[::-1])], key)) > 7000
    assert shared_tokens(first, chunks(tokens(-1, 8000), key)) == 0


@pytest.mark.parametrize("text", [[], [1], [7] * 5000, [0] * 300, [1, 2] * 999, tokens(2, 777)])
def test_chunks_cover_any_text_and_are_never_tiny(text):
    for key in "abcdefgh":
        lengths = [one[7] for one in chunks(text, key).values()]
        assert sum(lengths) == len(text) and all(length > 16 for length in lengths[:-1])


def test_text_that_vllm_could_not_reuse_does_not_match():
    text = [*tokens(3, 500), *[9] * 1000]
    plain, cat = chunks(text), chunks(text, media=[(500, 1000, "cat")])
    assert shared_tokens(plain, chunks(text, salt="a")) == 0
    assert shared_tokens(plain, chunks(text, adapter="a")) == 0
    assert 300 < shared_tokens(cat, chunks(text, media=[(500, 1000, "dog")])) <= 500
    assert cat == chunks(text, media=[(500, 1000, "cat")])


def test_a_random_key_is_shared_with_children_and_with_no_other_server():
    code = "import vpatch.trace as t; print(t.KEY.id, flush=True)"
    both = f"{code}; import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"
    env = {**os.environ, "PYTHONPATH": str(REPO / "patches"), "VPATCH_CACHE_TRACE": "unused"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", both], env=env).split() for _ in range(2)
    )
    assert first[0] == first[1] != second[0] == second[1]


def test_a_key_is_taken_as_a_secret_file_has_it(caplog):
    def key_id(value):
        return load("trace", VPATCH_CACHE_TRACE="unused", VPATCH_TRACE_KEY=value).KEY.id

    assert key_id("0123456789abcdef\n") == key_id("0123456789abcdef") != key_id("NONE") == "none"
    assert not caplog.text
    key_id("hunter2")
    assert "short enough to guess" in caplog.text and "hunter2" not in caplog.text
    with pytest.raises(ValueError, match="a secret, or `none`"):
        key_id("off")
