"""Draws docs/tui.svg from the real TUI, on the demo and the samples. Run `make screenshot`."""

import asyncio
import os
import re
import shutil
import tempfile
from pathlib import Path

from replay.rerun.demo import record_demo
from tests.support.commands import PROJECT, SAMPLES
from tests.support.tui import browse


async def main():
    os.environ["REPLAY_KEY"] = "screenshot"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(SAMPLES, scratch, dirs_exist_ok=True)
        record_demo(Path(scratch))
        async with browse(scratch, (140, 36)) as tui:
            picture = tui.app.export_screenshot()
    # The picture must not fetch a font when it is viewed.
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
    (PROJECT / "docs" / "tui.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
