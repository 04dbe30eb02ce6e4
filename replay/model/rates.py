"""What tokens cost."""

from msgspec import Struct

from replay.model.usage import Usage


class Rates(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: float
    output: float
    read: float | None
    """None where it is not known."""
    write: float
    write_long: float
    web_search: float = 0
    """Per thousand searches."""

    def cost(self, usage: Usage) -> float:
        """With no price for a read, the most that it can be."""
        read = usage.read or 0
        unread = usage.input - read if usage.input > read else 0
        return self._read(read) + usage.output * self.output / 1e6 + self._paid(usage, unread)

    def waste(self, usage: Usage, tokens: int) -> float:
        """What the first `tokens` after the part that was read cost, beyond the price of reading them."""
        return self._paid(usage, tokens) - self._read(tokens)

    def search_cost(self, searches: int) -> float:
        return searches * self.web_search / 1000

    def times(self, factor: float) -> "Rates":
        """With each price of a token multiplied."""
        read = None if self.read is None else self.read * factor
        writes = self.write * factor, self.write_long * factor
        return Rates(self.input * factor, self.output * factor, read, *writes, self.web_search)

    def _read(self, tokens: int) -> float:
        return tokens * (self.input if self.read is None else self.read) / 1e6

    def _paid(self, usage: Usage, tokens: int) -> float:
        # A prompt is billed in this order: read, long write, short write, plain.
        long, written = min(tokens, usage.write_long), usage.write or 0
        short = min(tokens, written) - long if written > long else 0
        return (long * self.write_long + short * self.write + (tokens - long - short) * self.input) / 1e6
