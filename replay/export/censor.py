"""Masks all that one export shows, under a key that dies with it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from replay.analysis.diffing.volatile import steady
from replay.analysis.parsing import host_of
from replay.masking.exported import EXPORTED, RANDOM_RUNS
from replay.masking.hiding import Hider
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.pattern import Pattern
from replay.masking.vocabulary import FIELDS
from replay.model import placeholders
from replay.model.body import Body, Items
from replay.model.call import Call, Envelope, Logged, Origin, Stack
from replay.model.headers import REQUEST_ID_HEADERS
from replay.model.jsontext import as_text
from replay.model.lookup import LOOKUP_URL
from replay.providers.common.headers import ACCOUNT_HEADERS, AFFINITY_HEADERS, known_secrets
from replay.providers.registry import VENDORS, any_of
from replay.regex import compiled
from replay.wording import brief

_PUBLIC_HOST = re.compile(any_of(vendor.public_hosts for vendor in VENDORS) + r"|localhost|127\.0\.0\.1|\[::1\]")
_PUBLIC_SUFFIX = re.compile(any_of(vendor.public_suffix for vendor in VENDORS) + "$")
_USER_FIELDS = ("user", "safety_identifier", "metadata.user_id", "cache_salt")
_ROLES = ("user", "assistant", "developer", "model")
_OWN_STEP = re.compile(
    r"/(?:(?P<api>models?/.*|(?:v\d[\w:]*|api|openai|anthropic|google|deployments|projects|locations|publishers|messages"
    r"|chat|completions|responses|compact|interactions)(?=/|$))|(?P<own>[^/]+))"
)
_CUT_WORD = re.compile(r"(?<!\S)\S+…")
_MAX_SENTENCE = 400
AnyLogged = TypeVar("AnyLogged", bound=Logged)


class Censor:
    """`calls` are those that the export draws on: their tenants, hosts and keys are masked wherever they occur.

    With `hides_text`, as for `--no-content`, each text of a prompt or a reply gives way to its size and hash.
    """

    def __init__(self, calls: Sequence[Logged], patterns: Sequence[Pattern], *, hides_text: bool) -> None:
        self.hides_text = hides_text
        self._key = Key.throwaway()
        every = (*_named_in(calls), *EXPORTED, *patterns)
        self._masker, self._hider = Masker(self._key, every), Hider(self._key, steady, every)
        self._request_ids = {name for call in calls for name in _request_ids(call)}
        self._id_masker = Masker(self._key, [each for each in every if each is not RANDOM_RUNS])
        self._public_urls = {call.envelope.url for call in calls if _is_public(call.envelope.url)}
        self._pieces: dict[bytes, bytes] = {}
        self._names: dict[str, str] = {}

    def text(self, whole: str) -> str:
        return self._masker.text(self._rekeyed(whole))

    def indented_json(self, masked: str) -> str:
        """Masks JSON a second time once it is indented for a diff, which brings out what its escapes had hidden."""
        return self._masker.text(masked) if masked.startswith(("{", "[")) and not self.hides_text else masked

    def sentence(self, sentence: str) -> str:
        """For one that was made of unmasked parts. A word that was cut short could be half of a secret, so it goes."""
        return brief(_CUT_WORD.sub("…", self.text(sentence)), _MAX_SENTENCE)

    def title(self, title: str) -> str:
        """For a block's, which may name a tool."""
        return "block" if self.hides_text else self.sentence(title)

    def finished(self, text: str) -> str:
        """For a sentence or a path that was made of masked parts: a user's pattern may match more than one part."""
        return brief(self._masker.text(text), _MAX_SENTENCE)

    def account(self, text: str) -> str:
        """For a host, a header's value or a part of a URL's path, which is masked as it is in the URL."""
        if text.startswith("/") and not any(text in url for url in self._public_urls):
            return self._masker.text(self._without_own_steps(self._rekeyed(text)))
        return self.text(text)

    def name(self, name: str) -> str:
        """For a session, an agent or an id. A long one is cut, and a hash keeps it unlike any other."""
        if name not in self._names:
            # The provider needs these to find the call, whatever they look like.
            masked = self._id_masker.text(self._rekeyed(name)) if name in self._request_ids else self.text(name)
            masked = self._hider.without_prompt(masked)
            self._names[name] = masked if len(masked) <= 160 else f"{masked[:140]}…{self._key.digest(name)}"
        return self._names[name]

    def call_id(self, call: str) -> str:
        session, _, turn = call.rpartition(":")
        return f"{self.name(session)}:{turn}"

    def path(self, path: str) -> str:
        return brief(self._hider.path(path) if self.hides_text else self.text(path), _MAX_SENTENCE)

    def hidden(self, text: str) -> str:
        return self._hider.hidden(text)

    def digest(self, value: object) -> str:
        return self._key.digest(str(value), 4)

    def piece(self, piece: bytes) -> bytes:
        """For a body's JSON, or a part of it such as one message."""
        if piece not in self._pieces:
            if self.hides_text:
                self._pieces[piece] = self._hider.body(piece)
            else:
                rekeyed = self._rekeyed(piece.decode(errors="surrogateescape"))
                self._pieces[piece] = self._masker.body(rekeyed.encode(errors="surrogateescape"))
        return self._pieces[piece]

    def all_but_bodies(self, call: AnyLogged) -> AnyLogged:
        envelope, outcome, origin = call.envelope, call.outcome, call.origin
        return replace(
            call,
            envelope=Envelope(
                self._masker.url(self._without_private_path(self._rekeyed(envelope.url))),
                self._headers(envelope.headers),
                self.name(envelope.agent),
                self.placeholder("tenant", envelope.tenant),
            ),
            outcome=replace(
                outcome,
                error=self.text(outcome.error),
                headers=self._headers(outcome.headers),
                reported=outcome.reported and outcome.reported.masked(self.piece),
            ),
            origin=Origin(
                self.placeholder("host", origin.host),
                origin.process,
                self.name(origin.release),
                Stack(packages=tuple(map(self.name, origin.stack.packages))),  # A fix is worded for the framework.
            ),
        )

    def call(self, call: Call) -> Call:
        request, reply = self._body(call.request), call.reply and self._body(call.reply)
        return replace(self.all_but_bodies(call), request=request, reply=reply)

    def placeholder(self, kind: str, value: str) -> str:
        """Masks a value, whatever it looks like."""
        return value and self._masker.placeholder(kind, value)

    def _without_private_path(self, url: str) -> str:
        """A gateway's path names accounts and deployments."""
        parts = re.fullmatch(r"(?s)(\w+://[^/?]*)([^?]*)(.*)", url)
        if not parts or url == LOOKUP_URL or _is_public(url):
            return url
        return parts[1] + self._without_own_steps(parts[2]) + parts[3]

    def _without_own_steps(self, path: str) -> str:
        return _OWN_STEP.sub(
            lambda step: step[0] if step["api"] else "/" + self.placeholder("tenant", step["own"]), path
        )

    def _body(self, body: Body) -> Body:
        holes = {
            path: Items([], 0, list(map(self.piece, items.pieces())), items.separator)
            for path, items in body.holes.items()
        }
        return Body(self.piece(body.frame), holes, damaged=body.damaged)

    def _headers(self, headers: dict[str, str]) -> dict[str, str]:
        masked = self._masker.headers({name: self._rekeyed(value) for name, value in headers.items()})
        return masked | {name: self.name(headers[name]) for name in REQUEST_ID_HEADERS if name in headers}

    def _rekeyed(self, text: str) -> str:
        """Hashes a capture's own placeholders again, since they would link one export to the next."""

        def afresh(found: re.Match[str]) -> str:
            label, kind, *hashes = found[0][1:-1].split(":")
            return f"[{':'.join([label, kind, *(self._key.digest(each, len(each) // 2) for each in hashes)])}]"

        for source in (placeholders.REDACTED, placeholders.HIDDEN):
            text = compiled(source).sub(afresh, text)
        return text


def _machine(url: str) -> str:
    return re.sub(r":\d+$", "", host_of(url))


def _is_public(url: str) -> bool:
    return bool(_PUBLIC_HOST.fullmatch(_machine(url)))


def _named_in(calls: Sequence[Logged]) -> Iterator[Pattern]:
    """Patterns for the calls' own keys, hosts and tenants."""
    secrets = {secret for call in calls for secret in known_secrets(call.envelope.headers)}
    hosts = {_machine(call.envelope.url) for call in calls}
    machines = {_PUBLIC_SUFFIX.sub("", host) for host in hosts if not _PUBLIC_HOST.fullmatch(host)}
    for kind, values, edge in (
        ("key", secrets, ""),
        ("host", machines | {call.origin.host for call in calls}, "[A-Za-z0-9]"),
        ("tenant", {name for call in calls for name in _tenants(call)}, "[A-Za-z0-9]"),
    ):
        # A name as plain as "text" or "user" tells nothing, and masking it would break the requests' structure.
        telling = [value for value in values if len(value) > 2 and value.lower() not in (*FIELDS, *_ROLES)]
        if telling := [value for value in telling if "[redacted:" not in value and "[hidden:" not in value]:
            choice = "|".join(map(re.escape, sorted(telling, key=len, reverse=True)))
            bounded = rf"(?:(?<!{edge})|(?<=\\[nrt]))(?:{choice})(?!{edge})" if edge else choice
            hints = (
                tuple(re.escape(value.lower()).encode() for value in telling) if all(map(str.isascii, telling)) else ()
            )
            yield Pattern(kind, re.compile(bounded, re.IGNORECASE), hints)


def _request_ids(call: Logged) -> Iterable[str]:
    in_reply = (as_text(call.reply.get(path)) for path in ("id", "responseId", "response.responseId") if call.reply)
    return (*in_reply, *(call.headers.get(name, "") for name in REQUEST_ID_HEADERS))


def _tenants(call: Logged) -> Iterable[str]:
    accounts = (value for name, value in call.headers.items() if name in ACCOUNT_HEADERS or name in AFFINITY_HEADERS)
    return (call.envelope.tenant, *accounts, *(as_text(call.request.get(path)) for path in _USER_FIELDS))
