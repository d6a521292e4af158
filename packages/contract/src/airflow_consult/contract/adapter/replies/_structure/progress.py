"""Telling a listener what a run is doing, once each, however often the stream repeats it."""

from collections.abc import Callable

from airflow_consult.contract._values import ManagedAgentProgress
from airflow_consult.contract.adapter.replies._reasoning import REASONING_TAGS
from airflow_consult.contract.adapter.replies._structure.turns import Channel, Form

OnProgress = Callable[[ManagedAgentProgress], object]

_OPENINGS = tuple(f"<{tag}>" for tag in REASONING_TAGS)
_CLOSINGS = tuple(f"</{tag}>" for tag in REASONING_TAGS)
_LONGEST_TAG = max(map(len, _CLOSINGS))


class Progress:
    """Passes on new text, the names of tools and notes on status; never reasoning or a tool's data."""

    def __init__(self, listener: OnProgress) -> None:
        self.listener = listener
        self._last: ManagedAgentProgress | None = None
        self._told: list[str] = []
        self.new_turn()

    def new_turn(self) -> None:
        self._channel: Channel | None = None
        self._previous = ""
        # The opening of a turn is held back until it is known not to be tagged reasoning.
        self._held: str | None = ""
        self._is_reasoning = False

    def text(self, text: str, channel: Channel) -> None:
        if self._channel is None:
            earlier, self._told = self._told, []
            if text == "".join(earlier):
                self._told = earlier
                return
        elif channel != self._channel and not (
            self._channel.form is Form.OPENING and channel.form is Form.PIECE
        ):
            return
        is_snapshot = len(text) > len(self._previous) > 1 and text.startswith(self._previous)
        new = text[len(self._previous) :] if is_snapshot else text
        self._channel, self._previous = channel, text
        self._told.append(new)
        if new := self._past_reasoning(new):
            self._tell(ManagedAgentProgress("text", new))

    def tool(self, name: str) -> None:
        self._tell_once(ManagedAgentProgress("tool", name))

    def status(self, text: str) -> None:
        self._tell_once(ManagedAgentProgress("status", text))

    def _past_reasoning(self, text: str) -> str:
        while self._held is not None:
            text, self._held = (self._held + text).lstrip(), ""
            if self._is_reasoning:
                ends = [text.index(tag) + len(tag) for tag in _CLOSINGS if tag in text]
                if not ends:
                    self._held = text[-_LONGEST_TAG:]
                    return ""
                text, self._is_reasoning = text[min(ends) :], False
            elif text.startswith(_OPENINGS):
                self._is_reasoning = True
            elif any(tag.startswith(text) for tag in _OPENINGS):
                self._held = text
                return ""
            else:
                self._held = None
        return text

    def _tell_once(self, progress: ManagedAgentProgress) -> None:
        if progress != self._last:
            self._tell(progress)

    def _tell(self, progress: ManagedAgentProgress) -> None:
        self._last = progress
        self.listener(progress)
