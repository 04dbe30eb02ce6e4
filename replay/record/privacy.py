"""What a program asks to keep off the disk, beyond credentials."""

from collections.abc import Sequence
from typing import NamedTuple

from replay.masking.keys import Key
from replay.masking.masker import Masker
from replay.masking.secrets import CREDENTIALS


class Privacy(NamedTuple):
    masks: bool = False
    hashes_only: bool = False
    patterns: tuple[str, ...] = ()

    @classmethod
    def asked(cls, mask: bool | Sequence[str], hashes_only: bool = False) -> "Privacy":
        """From the arguments of `capture()`. Adds the patterns of `[tool.replay]`, which other processes may lack."""
        if mask is False and not hashes_only:
            return cls()
        from replay.config import load_config
        from replay.masking.personal import user_patterns

        own = () if isinstance(mask, bool) else [mask] if isinstance(mask, str) else mask
        compiled = user_patterns([*load_config().mask, *own])  # A bad one fails here, and not in another process.
        return cls(masks=True, hashes_only=bool(hashes_only), patterns=tuple(each.regex.pattern for each in compiled))

    def joined(self, other: "Privacy") -> "Privacy":
        """As strict as both."""
        patterns = tuple(dict.fromkeys((*self.patterns, *other.patterns)))
        return Privacy(self.masks or other.masks, self.hashes_only or other.hashes_only, patterns)

    def masker(self) -> Masker:
        if not self.masks:
            return Masker(Key.of_user())
        from replay.masking.personal import PERSONAL, user_patterns

        patterns = (*CREDENTIALS, *PERSONAL, *user_patterns(self.patterns))
        if not self.hashes_only:
            return Masker(Key.of_user(), patterns)
        from replay.analysis.diffing.volatile import steady
        from replay.masking.hiding import Hider

        return Hider(Key.of_user(), steady, patterns)
