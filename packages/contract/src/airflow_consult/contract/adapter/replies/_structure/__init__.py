"""The reader of last resort, which knows no framework.

Vocabulary
    ``words`` splits a name. ``keys`` and ``labels`` sort an object's keys, and its type, role and status.
Judgements of one value
    ``signs`` and ``hidden``: is it a run? ``markers``: did it fail? ``envelopes``: is it only wrapping?
    ``messages``: is it a message or a block? ``records``: is it the agent's own data?
    ``statements`` words the error for what ``markers`` finds.
The run so far
    ``run`` keeps the last turn and the result, ``turns`` joins a turn's text, ``progress`` tells a listener.
Reading
    ``walk``, with ``steps`` and ``places``, tells the run what is in one frame. ``reader`` does so for each
    frame, unless ``moulds`` shows it to be like the one before.
"""
