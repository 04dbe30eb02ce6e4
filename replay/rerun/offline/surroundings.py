"""`replay run --replies`: every way by which a program reaches a model leads to the recording instead."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from replay.dialects.registry import DIALECTS, TELLING_KEYS, TELLING_URLS
from replay.record.proxy.serving import Server, listen, url_of
from replay.record.run.plan import Plan
from replay.record.run.routes import BASE_URLS, Routes
from replay.rerun.offline import diverting
from replay.rerun.offline.answering import Answerer
from replay.rerun.offline.gate import Gate
from replay.rerun.offline.replies import Replies
from replay.store.call import Call
from replay.store.masking.personal import PERSONAL

# No recording holds these, but they send the prompt or cost money.
_OTHER_PATHS = (
    r"/(?:count[-_]tokens|input_tokens|cachedContents|embeddings|moderations|completions|v1/complete)"
    r"|/(?:messages/batches|images/generations|audio/speech)|(?::|%3A)(?:countTokens|predict|\w*[eE]mbedContents?)"
)
_ENDPOINTS = "|".join(dialect.endpoint.replace("(?:", "(").replace(":", "(:|%3A)") for dialect in DIALECTS)


@contextmanager
def answering(
    replies: Replies, recorded: Sequence[Call], folder: Path, journal: str, warn: Callable[[str], None]
) -> Iterator[Plan]:
    urls, masks_personal_data = (call.envelope.url for call in recorded), _was_masked(recorded)
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    bedrock = f"https://bedrock-runtime.{region}.amazonaws.com"  # Signatures do not matter here, as they do to a proxy.
    routes = Routes(
        BASE_URLS | dict.fromkeys(("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"), bedrock)
    )
    front, door = listen(), listen()
    diversion = diverting.Diversion(
        server=url_of(front),
        path=f"(?:{_ENDPOINTS}|{_OTHER_PATHS})/*$",
        telling_url="|".join(TELLING_URLS),
        telling_body=b"|".join(TELLING_KEYS).decode(),
    )
    forced = {
        diverting.VARIABLE: json.dumps(diversion._asdict()),
        "REPLAY_CAPTURE": "0",  # The program's own capture would add the old usage to the old session.
        **_proxy_variables(url_of(door)),
    }
    preload = json.dumps(str(Path(diverting.__file__).with_suffix(".cjs")), ensure_ascii=False)
    answerer = Answerer(replies, routes.upstreams, folder, masks=masks_personal_data)
    gate = Gate(diversion, _secure_hosts(urls), set(map(url_of, routes.listeners)), warn)
    with Server(answerer, [front, *routes.listeners], warn).in_background(), gate.in_background(door):
        yield Plan(diverting.__name__, str(folder), journal, routes.swapped, [], forced, f"--require {preload}")


def _was_masked(recorded: Sequence[Call]) -> bool:
    """For a program that cannot say so itself, the recording tells whether personal data is to be masked."""
    pieces = {piece for call in recorded for items in call.request.holes.values() for piece in items.pieces()}
    signs = {f"[redacted:{kind}:".encode() for kind in ("custom", *(pattern.kind for pattern in PERSONAL))}
    return any(sign in piece for piece in pieces if b"[redacted:" in piece for sign in signs)


def _proxy_variables(gate: str) -> dict[str, str]:
    """A client goes on sending its password for the user's own proxy, which the gate chains to."""
    theirs, variables = getproxies(), {}
    for scheme in ("http", "https"):
        user, at, _ = theirs.get(scheme, theirs.get("all", "")).rpartition("://")[2].rpartition("@")
        variables[f"{scheme}_proxy"] = variables[f"{scheme.upper()}_PROXY"] = gate.replace("://", f"://{user}{at}")
    return variables


def _secure_hosts(urls: Iterable[str]) -> set[str]:
    hosts = set()
    for url in set(urls):
        with suppress(ValueError):
            if (parts := urlsplit(url)).scheme == "https":
                hosts.add(f"{parts.hostname}:{parts.port or 443}")
    return hosts
