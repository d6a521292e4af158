"""Whatever arrives, and however it is cut up, reading gives one answer or one of our errors."""

import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_consult.contract import ManagedAgentTransientError
from airflow_consult.contract.adapter.replies import (
    parse_json,
    read_events,
    read_frames,
    read_reply,
    read_value,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

LABELS = st.sampled_from([None, "application/json", "text/event-stream", "text/plain", "text/x; charset=hex"])
SYNTAX = [
    b"data: ",
    b"event: ",
    b"error",
    b"\n",
    b"\r",
    b"\xff",
    b"\\ud83d",
    *(bytes([c]) for c in b"{}[]\"':,1\\"),
]
BYTES = st.lists(st.sampled_from(SYNTAX) | st.binary(max_size=4), max_size=30).map(b"".join)
ODD_VALUES = [None, True, 0, -1, 1.5, "", "x", "\ud800", [], {}, [None], [[]], [{}], {"x": None}, {"x": [1]}]


def chunked(body, chance):
    cuts = sorted(chance.randrange(len(body) + 1) for _ in range(chance.randrange(1, 40)))
    return [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def places(value):
    """Yield every container inside ``value`` with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(frames, chance):
    frames = json.loads(json.dumps(frames))
    for _ in range(chance.randrange(1, 4)):
        if everywhere := list(places(frames)):
            (container, key), (donor, donor_key) = chance.choices(everywhere, k=2)
            if chance.random() < 0.25:
                del container[key]
            elif isinstance(container[key], str) and chance.random() < 0.3:
                at = chance.randrange(len(container[key]) + 1)
                container[key] = container[key][:at] + container[key][at + chance.randrange(1, 9) :]
            else:
                container[key] = json.loads(json.dumps(chance.choice([*ODD_VALUES, donor[donor_key]])))
    return frames


def test_any_chunking_gives_the_same_result(recording, outcome):
    chance = random.Random(recording.name)
    options = {"content_type": recording.content_type, "max_bytes": 10**6}
    results = {outcome(read_reply, chunked(recording.body, chance), **options) for _ in range(5)}
    assert results == {outcome(read_reply, [recording.body], **options)}


def test_a_mutated_reply_gives_an_answer_or_our_error(recording, outcome):
    chance = random.Random(recording.name)
    for _ in range(15):
        frames = mutated(recording.frames, chance)
        text_key = chance.choice([None, None, None, "text"])
        assert outcome(read_frames, frames, text_key=text_key).encode().strip()
        assert (
            outcome(read_value, frames[0] if len(frames) == 1 else frames, text_key=text_key).encode().strip()
        )


@seeded
@given(BYTES, LABELS)
def test_any_bytes_give_an_answer_or_our_error(outcome, body, label):
    assert outcome(read_reply, [body], content_type=label, max_bytes=1000).encode().strip()


@seeded
@given(BYTES, st.randoms(use_true_random=False))
def test_any_chunking_gives_the_same_events(body, chance):
    def events(chunks):
        found = []
        try:
            found.extend(read_events(chunks, max_bytes=1000))
        except ManagedAgentTransientError:
            found.append("cut")
        return found

    assert events(chunked(body, chance)) == events([body])


@seeded
@given(st.text(), st.booleans())
def test_any_text_survives_json_and_a_repr(text, ascii_only):
    assert parse_json(json.dumps(text, ensure_ascii=ascii_only)) == text
    message = {"role": "assistant", "content": [{"text": f"A{text}"}]}
    assert read_value(repr({"result": message})).text == f"A{text}"
