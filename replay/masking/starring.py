"""Puts stars in place of secrets and personal data, for text that is only shown and never compared."""

from replay.config import load_config
from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.personal import PERSONAL, user_patterns
from replay.masking.secrets import CREDENTIALS


class Starrer(Masker):
    def __init__(self) -> None:
        super().__init__(Key.throwaway(), (*CREDENTIALS, *PERSONAL, *user_patterns(load_config().mask)))
        self.values: set[str] = set()
        """All that it has masked."""

    def placeholder(self, kind: str, value: str) -> str:
        self.values.add(value)
        return "***"
