import click

from replay.cli import options, terminal
from replay.cli.commands.why import print_diagnosis


@click.command("demo")
@options.shared
def command() -> None:
    """Record and diagnose a sample agent. Needs no key and no network."""
    from replay.folders import capture_folder
    from replay.rerun.demo import SESSION, record_demo

    record_demo(capture_folder())
    terminal.tell(
        f"Recorded a scripted agent to {capture_folder()}, as the session {SESSION}.",
        "The provider is simulated: nothing was sent, and nothing was spent.",
        "",
    )
    print_diagnosis(options.open_and_warn(SESSION, None))
    if terminal.is_interactive() and click.confirm("\nOpen it in the TUI?", default=True):
        from replay.tui.app import browse
        from replay.tui.source import Source

        browse(Source(SESSION, None))
