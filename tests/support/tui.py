"""Drives the TUI by its keys, and reads what is on the screen."""

from contextlib import asynccontextmanager

from textual.geometry import Region

from replay.tui.app import ReplayApp
from replay.tui.source import Source


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    async def settle(self):
        """Until no worker runs, and the screen has stopped changing."""
        shown = None
        while shown != (shown := self.screen()) or any(not worker.is_finished for worker in self.app.workers):
            await self.pilot.pause(0.02)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        return self.screen()

    async def type(self, text):
        await self.pilot.press(*text)
        return await self.press("enter")

    async def until(self, text):
        for _ in range(1000):
            if text in self.screen():
                return await self.press()
            await self.pilot.pause(0.02)
        raise AssertionError(f"{text!r} never showed on\n{self.screen()}")

    def screen(self):
        """Each widget's drawn lines, put at its place."""
        size = self.app.size
        rows = [[] for _ in range(size.height)]
        for widget in self.app.screen.walk_children():
            region = widget.region
            if region.area and not widget.children:
                for y, strip in enumerate(widget.render_lines(Region(0, 0, *region.size)), region.y):
                    if y < size.height:
                        rows[y].append((region.x, strip))
        return "\n".join(_joined(row) for row in rows) + "\n"


def _joined(row):
    text, at = "", 0
    for x, strip in sorted(row, key=lambda entry: entry[0]):
        text, at = text + " " * (x - at) + strip.text, x + strip.cell_length
    return text.rstrip()


@asynccontextmanager
async def browse(target=None, size=(160, 48)):
    app = ReplayApp(Source(target and str(target), None))
    async with app.run_test(size=size, notifications=True) as pilot:
        driver = Driver(app, pilot)
        await driver.settle()
        yield driver
