"""Why a job waits, when it will start, and what would start it sooner."""

import json
import shlex
from datetime import datetime, timedelta

from gryvia.schema.job_status import Wait
from gryvia.schema.outlook import (
    Basis,
    Edit,
    Outlook,
    Place,
    Price,
    Remedy,
    Start,
    merge_patch,
)
from gryvia.schema.words import count, figure
from gryvia.wording import words

_ORDINALS = ("First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth", "Ninth")
_SOON = timedelta(minutes=2)


def headline(outlook: Outlook) -> str:
    """As in `Waiting for 2 nodes…. Second in line. Starts about 14:20, or now with 1 node.`"""
    sentences = [outlook.message]
    if outlook.place and outlook.reason:
        sentences.append(f"{_ordinal(outlook.place.position)} in line.")
    start, now = outlook.start, outlook.as_of
    ways = [when(start.time, start.basis, now)] if start and start.time and outlook.reason else []
    for remedy in outlook.remedies[:1]:
        ways.append(f"{when(remedy.start.time, remedy.start.basis, now)} {remedy.change}")
    if ways:
        verb = "Starts" if start and start.time else "Would start"
        sentences.append(f"{verb} {', or '.join(ways)}.")
    return " ".join(sentences)


def facts(outlook: Outlook) -> list[tuple[str, str | None]]:
    tally = [f"{each.nodes} {each.finding}" for each in outlook.nodes]
    return [
        ("Reason", outlook.reason),
        ("Note", outlook.notice),
        ("Nodes", ", ".join(tally)),
        ("Line", _place(outlook.place) if outlook.place and outlook.reason else None),
        ("Start", _start(outlook.start, outlook.as_of) if outlook.start else None),
        ("Price", price(outlook.price) if outlook.price else None),
    ]


def when(time: datetime | None, basis: Basis | None, now: datetime) -> str:
    if time is None or basis is Basis.FREE_ROOM:
        return "now"
    return f"{'in about' if time - now < _SOON else 'about'} {roughly(time, now)}"


def price(quote: Price) -> str:
    gpus = count(quote.gpus, f"{quote.gpu_type} GPU" if quote.gpu_type else "GPU")
    if quote.per_hour is None:
        lack = "no GryviaGpuSku names that type" if quote.gpu_type else "their type is still open"
        return f"Unpriced for {gpus}: {lack}."
    hourly = f"{figure(quote.per_hour)} {quote.currency} an hour for {gpus}"
    if quote.dearest:
        hourly = f"Up to {hourly}, the dearest type that it may get"
    if quote.at_most is None:
        return f"{hourly}, without a timeout."
    return f"{hourly}; at most {figure(quote.at_most)} {quote.currency} within its timeout."


def _place(place: Place) -> str:
    in_team = f"{place.in_team:,} of {place.waiting_in_team:,} in its team"
    return f"{place.position:,} of {place.waiting:,} in the cluster, {in_team}"


def _start(start: Start, now: datetime) -> str:
    if not start.time:
        is_bounded = start.later_than and start.later_than > now
        bound = f"Not within {words.age(now, start.later_than or now)}"
        return f"{bound if is_bounded else 'No estimate'}. {start.message}"
    time = when(start.time, start.basis, now)
    wait = "" if start.time - now < _SOON else f", in {words.age(now, start.time)}"
    text = f"{time[0].upper()}{time[1:]}{wait}. {start.message}"
    if start.by_limits:
        text += f" If all run until their timeouts: {when(start.by_limits, Basis.HISTORY, now)}."
    return text


def promise(remedy: Remedy, now: datetime) -> str:
    start, quote = remedy.start, remedy.price
    text = f"{remedy.change[0].upper()}{remedy.change[1:]}: {when(start.time, start.basis, now)}"
    if quote and quote.per_hour is not None:
        text += f", at {figure(quote.per_hour)} {quote.currency} an hour"
    is_plain = start.basis is Basis.FREE_ROOM and not start.backfill
    return f"{text}." if is_plain else f"{text}. {start.message}"


def how(remedy: Remedy, outlook: Outlook, flags: str) -> str:
    if outlook.uid and outlook.reason is Wait.SUSPENDED:
        return f"gryvia resume {outlook.name}{flags}"
    if outlook.uid and not remedy.resubmit:
        patch = shlex.quote(json.dumps(merge_patch(remedy.edits), separators=(",", ":")))
        return f"kubectl patch gryviaaijob {outlook.name}{flags} --type merge -p {patch}"
    edits = ", and ".join(map(_edit, remedy.edits))
    return f"Submit it as a new job, and {edits}." if outlook.uid else f"In the job, {edits}."


def roughly(time: datetime, now: datetime) -> str:
    """No more exactly than an estimate deserves."""
    if time - now < _SOON:
        return words.age(now, time)
    local = words.local(time)
    if local.date() == words.local(now).date():
        return f"{local:%H:%M}"
    return f"{local:%a %H:%M}" if time - now < timedelta(days=6) else f"{local:%Y-%m-%d}"


def _ordinal(number: int) -> str:
    return _ORDINALS[number - 1] if number <= len(_ORDINALS) else f"Number {number:,}"


def _edit(edit: Edit) -> str:
    field = ".".join(edit.path)
    return f"remove {field}" if edit.value is None else f"set {field} to {edit.value}"
