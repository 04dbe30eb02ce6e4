"""Small pieces of English that summaries and reports share."""

from collections.abc import Sequence


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def no_price(models: Sequence[str]) -> str:
    return f"No price is known for {listed(models)}; set one under [tool.replay.prices]."


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s" if seconds >= 0.1 else f"{seconds * 1000:.0f}ms"
    whole = round(seconds)
    for size, unit, smaller, small_unit in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // smaller
            return f"{whole // size}{unit}" + (f"{rest:02}{small_unit}" if rest else "")
    return f"{whole}s"


def with_article(noun: str) -> str:
    return f"{'an' if noun[:1] in 'aeiou' and not noun.startswith('user') else 'a'} {noun}"


def brief(name: str, most: int = 60) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def dollars(amount: float) -> str:
    if 0 < abs(amount) < 0.0001:
        return "<$0.0001"
    digits = 2 if abs(amount) >= 0.1 or not amount else 3 if abs(amount) >= 0.01 else 4
    return f"{'-' if amount < 0 else ''}${abs(amount):,.{digits}f}"
