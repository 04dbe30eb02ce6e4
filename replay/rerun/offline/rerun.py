"""Sets up a rerun, so that every way by which a program reaches a model leads to the recording instead.

Base URL variables point at the `Answerer`. Python and Node are patched to send it their other model calls. Any other
program meets the `FilteringProxy`. A call that escapes all three has only a dummy key.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.request import getproxies

from replay.analysis.stages import JudgedCall
from replay.masking.personal import PERSONAL
from replay.model.call import Call
from replay.providers.registry import BODY_SIGNS, DIALECTS, URL_SIGNS
from replay.record.privacy import Privacy
from replay.record.proxy.serving import Server, listen, url_of
from replay.record.run.dotenv import dotenv_assignments
from replay.record.run.plan import Plan
from replay.record.run.routes import Routes
from replay.record.run.shared_privacy import RunRecorder, shared_privacy
from replay.rerun.offline import diverting
from replay.rerun.offline.answering import Answerer
from replay.rerun.offline.environment import offline_environment
from replay.rerun.offline.filtering_proxy import FilteringProxy
from replay.rerun.offline.provider_keys import ProviderKeys
from replay.rerun.offline.replies import Replies

# No recording holds these, but they send the prompt or cost money.
_OTHER_PATHS = (
    r"/(?:count[-_]tokens|input_tokens|cachedContents|embeddings|moderations|completions|v1/complete)"
    r"|/(?:messages/batches|images/generations|audio/speech)|(?::|%3A)(?:countTokens|predict|\w*[eE]mbedContents?)"
)
_NODE_PRELOAD = str(Path(diverting.__file__).with_suffix(".cjs"))
_ENDPOINTS = "|".join(dialect.endpoint.replace("(?:", "(").replace(":", "(:|%3A)") for dialect in DIALECTS)


class OfflineRerun:
    def __init__(self, plan: Plan, recorded: Sequence[JudgedCall]) -> None:
        self._plan = plan
        self._calls = [judged.call for judged in recorded]
        self._dotenv = dotenv_assignments()
        privacy = shared_privacy(plan.privacy_file)
        privacy.add(Privacy.asked(mask=_was_masked(self._calls)))
        self.replies = Replies(recorded)
        self.keys = ProviderKeys(self._calls, self._dotenv)
        self._routes = Routes(self._dotenv, offline=True)
        self.answerer = Answerer(self.replies, self._routes.upstreams, RunRecorder(Path(plan.folder), privacy))

    @contextmanager
    def answering(self, warn: Callable[[str], None]) -> Iterator[dict[str, str]]:
        """Runs the servers, and yields the program's environment."""
        routes, for_diverted, for_proxy = self._routes, listen(), listen()
        diversion = diverting.Diversion(
            server=url_of(for_diverted),
            path=f"(?:{_ENDPOINTS}|{_OTHER_PATHS})/*$",
            url_sign="|".join(map(re.escape, URL_SIGNS)),
            body_sign=b"|".join(map(re.escape, BODY_SIGNS)).decode(),
        )
        plan = self._plan._replace(
            entry=diverting.__name__,
            swapped=routes.swapped,
            # The program's own capture would add the old usage to the old session.
            forced={"REPLAY_CAPTURE": "0", **_proxy_variables(url_of(for_proxy))},
            node_option=f"--require {json.dumps(_NODE_PRELOAD, ensure_ascii=False)}",
            diversion=diversion._asdict(),
            dummies=self.keys.dummies._asdict(),
        )
        model_urls = [*(each.url for each in routes.upstreams.values()), *(call.envelope.url for call in self._calls)]
        proxy = FilteringProxy(diversion, model_urls, set(map(url_of, routes.listeners)), self._dotenv, warn)
        server = Server(self.answerer, [for_diverted, *routes.listeners], warn)
        with server.in_background(), proxy.in_background(for_proxy):
            yield offline_environment(plan, os.environ)


def _was_masked(recorded: Sequence[Call]) -> bool:
    """Whether the recording has personal data masked. If so the rerun's is too, even if the program does not ask."""
    pieces = {piece for call in recorded for items in call.request.holes.values() for piece in items.pieces()}
    signs = {f"[redacted:{kind}:".encode() for kind in ("custom", *(pattern.kind for pattern in PERSONAL))}
    return any(sign in piece for piece in pieces if b"[redacted:" in piece for sign in signs)


def _proxy_variables(our_url: str) -> dict[str, str]:
    """HTTP_PROXY and its like. They keep the password for the user's own proxy, to which ours passes requests on."""
    theirs, variables = getproxies(), {}
    for scheme in {"http", "https"} | ({"all"} & theirs.keys()):
        user, at, _ = theirs.get(scheme, theirs.get("all", "")).rpartition("://")[2].rpartition("@")
        variables[f"{scheme}_proxy"] = variables[f"{scheme.upper()}_PROXY"] = our_url.replace("://", f"://{user}{at}")
    return variables
