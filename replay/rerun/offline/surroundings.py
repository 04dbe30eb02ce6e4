"""`replay run --replies`: every way by which a program reaches a model leads to the recording instead."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.request import getproxies

from replay.analysis.stages import JudgedCall
from replay.masking.personal import PERSONAL
from replay.model.call import Call
from replay.providers.registry import DIALECTS, TELLING_KEYS, TELLING_URLS
from replay.record.privacy import Privacy
from replay.record.proxy.serving import Server, listen, url_of
from replay.record.run.plan import Plan
from replay.record.run.routes import BASE_URLS, Routes
from replay.record.run.wishes import RunRecorder, Wishes
from replay.rerun.offline import diverting, dummies
from replay.rerun.offline.answering import Answerer
from replay.rerun.offline.environment import offline_environment
from replay.rerun.offline.gate import Gate
from replay.rerun.offline.provider_keys import ProviderKeys
from replay.rerun.offline.replies import Replies

# No recording holds these, but they send the prompt or cost money.
_OTHER_PATHS = (
    r"/(?:count[-_]tokens|input_tokens|cachedContents|embeddings|moderations|completions|v1/complete)"
    r"|/(?:messages/batches|images/generations|audio/speech)|(?::|%3A)(?:countTokens|predict|\w*[eE]mbedContents?)"
)
_ENDPOINTS = "|".join(dialect.endpoint.replace("(?:", "(").replace(":", "(:|%3A)") for dialect in DIALECTS)


class Rerun:
    def __init__(self, nodes: Sequence[JudgedCall], folder: Path, wishes: Wishes) -> None:
        self._recorded = [node.call for node in nodes]
        self._folder = folder
        self._wishes = wishes
        wishes.note(Privacy.asked(mask=_was_masked(self._recorded)))
        self.replies = Replies(nodes)
        self.keys = ProviderKeys(self._recorded)
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        bedrock = f"https://bedrock-runtime.{region}.amazonaws.com"  # Signatures do not matter here, as to a proxy.
        self._routes = Routes(
            BASE_URLS | dict.fromkeys(("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"), bedrock)
        )
        self.answerer = Answerer(self.replies, self._routes.upstreams, RunRecorder(folder, wishes))

    @contextmanager
    def answering(self, journal: str, warn: Callable[[str], None]) -> Iterator[dict[str, str]]:
        """Yields the program's environment."""
        routes, front, door = self._routes, listen(), listen()
        diversion = diverting.Diversion(
            server=url_of(front),
            path=f"(?:{_ENDPOINTS}|{_OTHER_PATHS})/*$",
            telling_url="|".join(TELLING_URLS),
            telling_body=b"|".join(TELLING_KEYS).decode(),
        )
        forced = {
            diverting.VARIABLE: json.dumps(diversion._asdict()),
            dummies.VARIABLE: json.dumps(self.keys.dummies._asdict()),
            "REPLAY_CAPTURE": "0",  # The program's own capture would add the old usage to the old session.
            **_proxy_variables(url_of(door)),
        }
        preload = "--require " + json.dumps(str(Path(diverting.__file__).with_suffix(".cjs")), ensure_ascii=False)
        plan = Plan(
            diverting.__name__, str(self._folder), journal, self._wishes.path, routes.swapped, [], forced, preload
        )
        models = [*(each.url for each in routes.upstreams.values()), *(call.envelope.url for call in self._recorded)]
        gate = Gate(diversion, models, set(map(url_of, routes.listeners)), warn)
        with Server(self.answerer, [front, *routes.listeners], warn).in_background(), gate.in_background(door):
            yield offline_environment(plan, os.environ)


def _was_masked(recorded: Sequence[Call]) -> bool:
    """For a program that cannot say so itself, the recording tells whether personal data is to be masked."""
    pieces = {piece for call in recorded for items in call.request.holes.values() for piece in items.pieces()}
    signs = {f"[redacted:{kind}:".encode() for kind in ("custom", *(pattern.kind for pattern in PERSONAL))}
    return any(sign in piece for piece in pieces if b"[redacted:" in piece for sign in signs)


def _proxy_variables(gate: str) -> dict[str, str]:
    """A client goes on sending its password for the user's own proxy, which the gate chains to."""
    theirs, variables = getproxies(), {}
    for scheme in {"http", "https"} | ({"all"} & theirs.keys()):
        user, at, _ = theirs.get(scheme, theirs.get("all", "")).rpartition("://")[2].rpartition("@")
        variables[f"{scheme}_proxy"] = variables[f"{scheme.upper()}_PROXY"] = gate.replace("://", f"://{user}{at}")
    return variables
