"""Tells the sender what an export masked, and how much of their prompts it holds."""

from collections import Counter
from collections.abc import Iterable

from replay.model import placeholders
from replay.regex import compiled
from replay.wording import counted, listed

_NOUNS = {
    "key": ("key", ""),
    "token": ("token", ""),
    "password": ("password", ""),
    "private-key": ("private key", ""),
    "email": ("e-mail address", "e-mail addresses"),
    "phone": ("phone number", ""),
    "card": ("card number", ""),
    "national-id": ("national id", ""),
    "bank": ("bank number", ""),
    "random": ("random-looking value", ""),
    "ip": ("IP address", "IP addresses"),
    "host": ("host name", ""),
    "user": ("user name", ""),
    "tenant": ("tenant or account", "tenants or accounts"),
    "custom": ("match of your patterns", "matches of your patterns"),
}


def disclosure(data: bytes, quoted: Iterable[str]) -> str:
    """`data` is the whole export, and `quoted` the prompt text in it."""
    masked_values = {found[0]: found["kind"] for found in compiled(placeholders.REDACTED).finditer(data.decode())}
    kinds = Counter(masked_values.values())
    told = [counted(count, *_NOUNS.get(kind, ("other value", ""))) for kind, count in kinds.most_common()]
    masked = f"Masked {listed(told, len(told))}." if told else "Nothing in it matched a pattern to mask."
    size = sum(len(compiled(placeholders.HIDDEN).sub("", text)) for text in quoted)
    if not size:
        return f"{masked} It holds no prompt text."
    return f"{masked} It holds {counted(size, 'character')} of prompt text: patterns miss names, so read it first."
