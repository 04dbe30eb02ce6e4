"""Draws docs/tui.svg from the real TUI, on a generated day of traffic. Run `make screenshot`."""

import asyncio
import re
import tempfile
from pathlib import Path

from tests.support.bills import Agent, by_day, changing, traffic
from tests.support.commands import PROJECT
from tests.support.tui import browse


async def main():
    agents = (Agent(), Agent("search", 20, system_size=6000), Agent("billing", 8, system_size=20_000))
    incident = changing(14.1, 17, release="v2"), changing(14.1, 17, only="support", has_clock=True)
    with tempfile.TemporaryDirectory() as scratch:
        traffic(Path(scratch, "day.jsonl"), by_day, *incident, changing(17, release="v3"), agents=agents)
        async with browse(scratch, (140, 42)) as tui:
            picture = tui.app.export_screenshot()
    # The picture must not fetch a font when it is viewed.
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
    (PROJECT / "docs" / "tui.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
