"""Makes recorded requests fit to send again: whole, masked, salted, and asking for next to no output.

The salt is a random word at the start of the prompt. It keeps one resend from reading what another one cached.
"""

from collections import Counter
from functools import cache

from replay.analysis.stages import JudgedCall
from replay.errors import ReplayError
from replay.masking.masker import Masker
from replay.model import placeholders
from replay.model.blocks import INSTRUCTING_ROLES
from replay.model.jsontext import Json, as_count, as_dict, dig, dumps, loads
from replay.providers.anthropic import is_claude
from replay.providers.common.claude import without_thinking
from replay.regex import compiled
from replay.rerun.fixes.drafts import Draft, pieces_of, reply_pieces


class Outgoing:
    """Prepares the requests of one resend. Each distinct piece is worked on once."""

    def __init__(self, masker: Masker, salt: str) -> None:
        self.salt = salt
        self.changes: Counter[str] = Counter()
        """How many calls lost their "thinking", or got their "history" spelled out."""
        self._masker = masker
        self._masked = cache(self._mask)
        self._without_thinking = cache(without_thinking)

    def prepare(self, judged: JudgedCall) -> tuple[Draft, int]:
        """The request, and the most output tokens that it can cost."""
        if judged.call.request.damaged or not judged.call.request.outline():
            raise ReplayError(f"{judged.id} cannot be sent again: its request is damaged in the capture")
        draft = Draft(judged)
        if (stored := draft.dialect.stored_cache_field) and draft.get(stored):
            raise ReplayError(
                f"{judged.id} cannot be sent again: its prefix is a {stored} on the server, which the log does not hold"
            )
        self._spell_out_history(draft)
        self._redact(draft)
        if draft.dialect.signs_thinking or is_claude(judged.model):
            self._drop_thinking(draft)
        _salt_tools(draft, self.salt)
        _salt_system(draft, f"[{self.salt}] ")
        for field in draft.dialect.transport_fields:
            draft.set(field, None)
        return draft, _limit_output(draft)

    def _spell_out_history(self, draft: Draft) -> None:
        """Send a history that the server held in full. Its id names an unsalted copy, perhaps on another server."""
        judged, dialect = draft.original, draft.dialect
        if (held := dialect.held_history(judged.call.request.outline())) is None:
            return
        if judged.prompt.partial:
            raise ReplayError(
                f"{judged.id} cannot be sent again: its history starts on the server ({held.path}), "
                "in a call that was not logged"
            )
        path, first, turns = draft.paths("messages")[0], judged, list[list[bytes]]()
        while True:
            own = pieces_of(first.prompt).get(path, [])
            turns.append([dumps(draft.text_item(path, loads(each))) if each[:1] == b'"' else each for each in own])
            if first.held_from is None:
                break
            first = first.held_from
            turns.append(reply_pieces(first.call, dialect))
        if dialect.inherits_head:
            draft.pieces = pieces_of(first.prompt) | draft.pieces
        draft.pieces[path] = [piece for turn in reversed(turns) for piece in turn]
        draft.set(held.path.partition(".")[0], None)
        self.changes["history"] += 1

    def _redact(self, draft: Draft) -> None:
        try:
            draft.fields = loads(self._masked(dumps(draft.fields)))
            draft.pieces = {path: list(map(self._masked, pieces)) for path, pieces in draft.pieces.items()}
        except _HiddenError:
            raise ReplayError(
                f"{draft.original.id} cannot be sent again: the capture holds only hashes of its text"
            ) from None
        draft.headers = {name: self._masker.text(value) for name, value in draft.headers.items()}
        draft.url = self._masker.text(draft.url)

    def _mask(self, piece: bytes) -> bytes:
        if placeholders.HIDDEN_START in piece and compiled(placeholders.HIDDEN).search(piece.decode(errors="replace")):
            raise _HiddenError
        return self._masker.json(piece)

    def _drop_thinking(self, draft: Draft) -> None:
        """A signature binds reasoning to the prefix before it, which the salt changes."""
        path = draft.paths("messages")[0]
        pieces = draft.pieces.get(path, [])
        if (kept := list(filter(None, map(self._without_thinking, pieces)))) != pieces:
            draft.pieces[path] = kept
            self.changes["thinking"] += 1


class _HiddenError(Exception):
    pass


def _salt_tools(draft: Draft, salt: str) -> None:
    """Put a tool named after the salt first. Salting a real tool would not do, since its place may change."""
    for path in filter(draft.pieces.get, draft.paths("tools")):
        named = {"name": salt, "description": "Never call this."}
        tools = draft.dialect.with_tool(list(map(loads, draft.pieces[path])), named, path)
        draft.pieces[path] = list(map(dumps, tools))


def _salt_system(draft: Draft, salt: str) -> None:
    """Salt the system prompt too: a call may have no tools, and a chat template may render them later."""
    paths = draft.paths("system") or draft.paths("messages")
    path = next((path for path in paths if draft.pieces.get(path)), paths[0])
    pieces, at = draft.pieces.setdefault(path, []), int(draft.original.prompt.unhashed is not None)
    first = loads(pieces[at]) if at < len(pieces) else None
    if (draft.paths("system") or dig(first, "role") in INSTRUCTING_ROLES) and (salted := _salted(first, salt)):
        pieces[at] = dumps(salted)
    else:
        pieces[at : at + (not draft.dialect.lists_system)] = [dumps(draft.dialect.system_item(salt.strip()))]


def _salted(item: Json, salt: str) -> Json:
    """The item with the salt ahead of its first text, or None if it starts with no text."""
    if type(item) is str:
        return salt + item
    if type(item) is list:
        first = _salted(item[0], salt) if item else None
        return first and [first, *item[1:]]
    key = next((key for key in ("text", "content", "parts") if key in as_dict(item)), None)
    inner = _salted(item[key], salt) if key else None
    return inner and item | {key: inner}


def _limit_output(draft: Draft) -> int:
    """Set the lowest output limit, and return it. It stays above any thinking budget, which is in the cache key."""
    least = max((as_count(draft.get(path)) or 0 for path in draft.dialect.thinking_budgets), default=0) + 1
    request = as_dict(dig(draft.fields, draft.root.removesuffix("."))) if draft.root else draft.fields
    limits = draft.dialect.output_limit(request, draft.original.model, least)
    for path, value in limits.items():
        draft.set(path, value)
    return next(iter(limits.values())) or least
