"""`replay check --follow` with 100,000 conversations open, and idle on a large folder. Needs Linux's /proc."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from tests.bench.tools import REPLAY, WORK, row
from tests.support import day

_CALLS_A_SECOND = 2000
_IDLE_S = 20


class Watch:
    def __init__(self, process):
        self.alerts = []
        self._proc = Path("/proc", str(process.pid))
        self._url = process.stderr.readline().split()[-1]

    def metric(self, name):
        with urlopen(self._url) as page:
            return sum(map(float, re.findall(rf"(?m)^replay_{name}\b.* (\S+)$", page.read().decode())))

    def wait_for(self, calls, step_s=3):
        while self.metric("calls_total") < calls:
            time.sleep(step_s)

    def cpu_s(self):
        return sum(map(int, (self._proc / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text())[1]) / 1024


@contextmanager
def watching(target):
    command = [REPLAY, "check", "--follow", "--json", "--metrics-port", "0", target]
    with (
        open(WORK / "alerts.jsonl", "w+") as printed,
        subprocess.Popen(command, stdout=printed, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            yield (watch := Watch(process))
        finally:
            process.terminate()
        process.wait()
        printed.seek(0)
        watch.alerts = list(map(json.loads, printed))


def named(alerts):
    return sorted((alert["kind"], alert["level"], alert["agent"], alert["finding"]["code"]) for alert in alerts)


def busy_day(calls, open_at_once, teams):
    """Each team has the day's four agents."""
    pause = open_at_once * day.TURNS / _CALLS_A_SECOND / (day.TURNS - 1)
    for call in day.day(calls, seconds=calls / _CALLS_A_SECOND, pause=(pause * 0.4, pause * 1.7)):
        yield call._replace(agent=f"{call.agent}-{int(call.session[-4:], 16) % teams}")


def busy(calls, open_at_once, teams):
    for kind, suffix, write in (("plain log", ".jsonl", day.write_plain), ("capture", "", day.write_capture)):
        if not (path := WORK / f"open-{open_at_once}-{calls}-{teams}{suffix}").exists():
            write(draft := WORK / f"unfinished-{os.getpid()}", busy_day(calls, open_at_once, teams))
            draft.rename(path)
        with watching(path) as watch:
            watch.wait_for(calls)
            time.sleep(4)  # A lull, in which it settles the close calls.
            speed, megabytes, lost = calls / watch.cpu_s(), watch.megabytes(), watch.metric("forgotten_\\w+")
        checked = json.loads(subprocess.run([REPLAY, "check", "--json", path], stdout=subprocess.PIPE).stdout)
        same = "the same" if named(watch.alerts) == named(checked["alerts"]) else f"NOT the {len(checked['alerts'])}"
        row(
            f"{open_at_once:,} open, {calls:,} calls, {4 * teams} agents, {kind}",
            f"{speed:,.0f} calls a CPU second, {megabytes:,.0f} MB, {lost:.0f} forgotten, "
            f"{len(watch.alerts)} alerts: {same} as check",
        )


def idle(files):
    """Three files in each session's folder, as capture format 1 had them."""
    folder, calls = WORK / f"files-{files}", day.day(files + day.TURNS, head_size=600)
    paths = [folder / f"session-{number // 3}" / f"{number}.jsonl" for number in range(files)]
    for path in paths if not paths[-1].exists() else ():
        path.parent.mkdir(parents=True, exist_ok=True)
        day.write_plain(path, [next(calls)])
    with watching(folder) as watch:
        watch.wait_for(files)
        time.sleep(15)
        before = watch.cpu_s()
        time.sleep(_IDLE_S)
        share, began, size = (watch.cpu_s() - before) / _IDLE_S, time.monotonic(), paths[0].stat().st_size
        day.write_plain(paths[0], [next(calls)])
        watch.wait_for(files + 1, step_s=0.1)
        noticed_s = time.monotonic() - began
    os.truncate(paths[0], size)
    row(f"idle on {files:,} files", f"{share:.1%} of a core, and a new call counted in {noticed_s:.1f} s")


def follow():
    busy(calls=450_000, open_at_once=100_000, teams=70)
    idle(files=100_000)
