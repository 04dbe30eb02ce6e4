"""Finds the model providers' keys that a rerun's program would get."""

import os
import re
from collections.abc import Sequence

from replay.masking.keys import Key
from replay.model import placeholders
from replay.model.call import Call
from replay.providers.common.headers import CREDENTIAL_HEADERS, credential
from replay.record.run.dotenv import Assignment
from replay.regex import compiled
from replay.rerun.offline.dummies import WORDS, Dummies, fingerprint

_USUALLY_LOADED = (".env", ".env.local")
_GOOGLE_SEARCH_ENGINES = {"GOOGLE_CSE_ID", "GOOGLE_CX", "GOOGLE_SEARCH_ENGINE_ID"}


class ProviderKeys:
    def __init__(self, recorded: Sequence[Call], dotenv: list[Assignment]) -> None:
        variables = [*os.environ.items(), *((each.name, each.value) for each in dotenv)]
        used = _used_by(recorded, [value for _, value in variables])
        # An AWS key that signed a call to Bedrock is the tools' key to S3 as well.
        used -= {value for name, value in variables if "ACCESS_KEY_ID" in name.upper()}
        # Gemini and Google's search read the same variable.
        searches = any(name in _GOOGLE_SEARCH_ENGINES for name, _ in variables)
        gemini = {value for name, value in variables if name == "GOOGLE_API_KEY" and value and not searches}
        self.dummies = Dummies(known=sorted(map(fingerprint, used | gemini)), in_files={})
        for file, name, value in dotenv:
            dummy = self.dummies.without_keys(name, value)
            if dummy != value and (file.name in _USUALLY_LOADED or value in used):
                self.dummies.in_files.setdefault(name, dummy)

    def names(self) -> list[str]:
        """The variables that get a dummy."""
        replaced = (name for name, value in os.environ.items() if self.dummies.without_keys(name, value) != value)
        return sorted({*replaced, *self.dummies.in_files})


def _used_by(recorded: Sequence[Call], values: list[str]) -> set[str]:
    """The values, and the words in them, that the recording sent as a credential."""
    sent = {call.envelope.headers.get(name, "") for call in recorded for name in CREDENTIAL_HEADERS}
    sent |= {call.envelope.url.partition("?")[2] for call in recorded}  # Gemini also takes `?key=`.
    digests = {found["digest"] for text in sent for found in compiled(placeholders.REDACTED).finditer(text)}
    in_clear, key = set(map(credential, sent)), Key.of_user()
    words = {word for value in values for word in (value, *re.findall(WORDS, value)) if word}
    return {word for word in words if word in in_clear or key.digest(word) in digests}
