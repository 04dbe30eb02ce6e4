"""Writes a bug report: Markdown, HTML or a bundle."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from replay.config import load_config
from replay.diagnosis.diagnosed import DiagnosedLog
from replay.diagnosis.results import CallReport
from replay.errors import ReplayError
from replay.export.bundle.lines import CallLine, Content, HeaderLine, encoded
from replay.export.disclosure import disclosure
from replay.export.document import document_of
from replay.export.html import page
from replay.export.markdown import markdown
from replay.export.selection import Selection
from replay.ingest.readers.bundle import BUNDLE_FORMAT
from replay.masking.personal import user_patterns
from replay.sources.locating import located
from replay.sources.repository import Repository

Format = Literal["markdown", "html", "bundle"]

_SUFFIXES: dict[str, Format] = {".md": "markdown", ".html": "html", ".htm": "html", ".jsonl": "bundle"}


def export(
    diagnosed: DiagnosedLog,
    calls: Sequence[CallReport],
    path: Path,
    *,
    force: bool = False,
    content: Content = "excerpts",
    masks: Sequence[str] = (),
    notes: Sequence[str] = (),
    repository: Repository | None = None,
) -> str:
    """Write a report on `calls`, in the format that the suffix names, and say what it holds. Raises ReplayError."""
    kind = checked_format(path, force=force)
    sources = filter(os.path.exists, {call.source for call in diagnosed.reports.values()})
    if os.path.exists(path) and any(map(path.samefile, sources)):
        raise ReplayError(f"{path} is the log that is being exported; choose another name")
    data, told = render(diagnosed, calls, kind, content=content, masks=masks, notes=notes, repository=repository)
    _write_whole(path, data, force)
    return f"Wrote {path} ({len(data) / 1000:,.1f} KB). {told}"


def checked_format(path: Path, *, force: bool) -> Format:
    if path.suffix.lower() not in _SUFFIXES:
        raise ReplayError(f"cannot tell a format from the name {path}: end it in .md, .html or .jsonl")
    if os.path.exists(path) and not path.is_file():
        raise ReplayError(f"cannot write {path}: it exists, and is not a file")
    if os.path.lexists(path) and not force:
        raise _exists(path)
    return _SUFFIXES[path.suffix.lower()]


def render(
    diagnosed: DiagnosedLog,
    calls: Sequence[CallReport],
    kind: Format,
    *,
    content: Content = "excerpts",
    masks: Sequence[str] = (),
    notes: Sequence[str] = (),
    repository: Repository | None = None,
) -> tuple[bytes, str]:
    """A report, and a few words for its sender on what it masked and holds. `notes` join the diagnosis's own."""
    if not calls:
        raise ReplayError("there are no calls to export")
    if content == "full" and kind != "bundle":
        raise ReplayError("--full is for bundles: add -o FILE.jsonl")
    patterns = user_patterns([*load_config().mask, *masks])
    diagnosis = located(diagnosed.diagnosis(calls, notes), diagnosed.reports, diagnosed.judged, repository)
    selection = Selection(diagnosed, diagnosis, content, patterns, for_page=kind != "bundle")
    if kind == "bundle":
        data, quoted = _bundle(selection, content)
    else:
        document = document_of(selection)
        text, sections = markdown(document) if kind == "markdown" else (page(document), document.sections)
        data = text.encode()
        quoted = [side for section in sections for hunk in section.hunks for side in (hunk.before, hunk.after)]
    if content == "none":
        return data, disclosure(data, [])
    errors = " An error message in it may quote the prompt." if any(call.error for call in calls) else ""
    return data, disclosure(data, quoted) + errors


def _bundle(selection: Selection, content: Content) -> tuple[bytes, list[str]]:
    """The file, and the prompt text in it."""
    calls = selection.call_lines()
    payloads = list(selection.payload_lines()) if content == "full" else []
    data = encoded([HeaderLine(BUNDLE_FORMAT, content, len(calls)), selection.diagnosis_line(), *calls, *payloads])
    return data, [piece for payload in payloads for piece in payload.pieces] or list(_quoted(calls))


def _quoted(calls: list[CallLine]) -> Iterator[str]:
    for call in calls:
        for hunk in call.comparison.hunks if call.comparison else ():
            yield from (hunk.before, hunk.after)
        for excerpt in filter(None, (cause.excerpt for cause in call.report.causes)):
            yield from (excerpt.lead, excerpt.removed, excerpt.added, excerpt.trail)


def _write_whole(path: Path, data: bytes, force: bool) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".replay-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(data)
            if not force:
                path.touch(exist_ok=False)
            draft.replace(path)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise ReplayError(f"cannot write {path}: {error.strerror or error}") from error


def _exists(path: Path) -> ReplayError:
    return ReplayError(f"{path} already exists; choose another name, or use `replay export --force`")
