"""Where in a frame an object stands, and what the objects around it say of it."""

from typing import NamedTuple

from airflow_consult.contract.adapter.replies._json import Object, plain_name, respelled, string
from airflow_consult.contract.adapter.replies._structure.keys import Layout
from airflow_consult.contract.adapter.replies._structure.labels import (
    UNLABELLED,
    Kind,
    Label,
    Span,
    label_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.signs import metadata_of


class Place(NamedTuple):
    """Where in a frame the walk is, and what the objects around it have said.

    :param is_listed: It is inside one item of a history, and so whole.
    :param is_past: A later item of that history follows, so a failure here was overcome.
    """

    path: tuple[str | int, ...] = ()
    label: Label = UNLABELLED
    is_assistant: bool = False
    speaker: Object | None = None
    is_listed: bool = False
    is_past: bool = False

    def at(self, step: str | int) -> "Place":
        return Place((*self.path, step), *self[1:])

    @property
    def closes_run(self) -> bool:
        return self.label.kind is Kind.CLOSING and self.label.span is not Span.PART


def label_at(value: Object, layout: Layout, place: Place) -> Label:
    label = label_of(value, layout)
    if plain_name(label.name) == "success":
        return label._replace(kind=Kind.CLOSING)
    if label.kind is Kind.NONE and not place.path and not layout.role:
        status = status_of(value, layout)
        if status.kind in (Kind.NOTE, Kind.OPENING) and not (layout.piece or layout.history):
            return status._replace(kind=Kind.NOTE)
        if status.kind in (Kind.CLOSING, Kind.REASONING, Kind.PIECE):
            return status
    return label


def entered(value: Object, layout: Layout, label: Label, role: Label, place: Place) -> Place:
    """Return the place inside ``value``. Its own label counts, unless it says less than the one around it."""
    outer = place.label
    if any(value[key] is True for key in (*layout.partial, *layout.piece)):
        label = Label(Kind.PIECE)
    elif (
        label.kind is Kind.NONE
        or (label.kind <= Kind.TEXT < outer.kind and not layout.role)
        or (label.kind is Kind.TEXT and outer.kind is Kind.CLOSING and outer.span is not Span.PART)
    ):
        label = outer
    names = (*layout.speaker, *layout.message_id, *(layout.id if layout.role else ()))
    speaker = {key: value[key] for key in names if isinstance(value[key], str)}
    for meta in metadata_of(value, layout):
        if call_id := string(respelled(meta).get("id")):
            speaker["call"] = call_id
    is_assistant = place.is_assistant or role.is_assistant or label.is_assistant
    return Place(place.path, label, is_assistant, speaker or place.speaker, place.is_listed, place.is_past)


def as_typed(place: Place) -> Place:
    return place if place.label.kind >= Kind.TEXT else place._replace(label=Label(Kind.TEXT))
