"""Runs a program as if the shell had: same terminal, same signals, same exit status."""

import signal
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

_RELAYED = [
    getattr(signal, f"SIG{name}")
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2")
    if hasattr(signal, "SIGHUP")
]
_WITNESS_WAIT_S = 0.05


def launch(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, which is 128 + N after signal N. Raises OSError if the program cannot start."""
    # Python's handlers wait for the main thread, which a signal does not always wake. This socket hears at once.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    earlier_wakeup = signal.set_wakeup_fd(wakeup.fileno())
    heeded = (number for number in _RELAYED if signal.getsignal(number) != signal.SIG_IGN)
    handlers = {number: signal.signal(number, lambda *_: None) for number in heeded}
    try:
        witness = _new_witness() if handlers else None
        child = subprocess.Popen(command, env=environment, close_fds=False)
        if witness:
            threading.Thread(target=_relay, args=(signals, child, witness), daemon=True).start()
        while True:
            with suppress(KeyboardInterrupt):  # On Windows, whose console tells the program itself.
                status = child.wait()
                return 128 - status if status < 0 else status
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_wakeup)
        wakeup.close()


def _relay(signals: socket.socket, child: subprocess.Popen[bytes], witness: subprocess.Popen[bytes]) -> None:
    """Passes on the signals that were sent to us alone.

    Ctrl+C goes to the whole process group, and many programs take a second one as "quit now". A signal does not say
    whom it was sent to, so we keep an idle process in the group, the witness: if that died of it, the program got it.
    """
    while heard := signals.recv(1):
        number = heard[0]
        with suppress(subprocess.TimeoutExpired):
            witness.wait(_WITNESS_WAIT_S)
        if witness.returncode != -number:
            child.send_signal(number)
        if witness.returncode is not None:
            witness = _new_witness()
    signals.close()
    witness.communicate()


def _new_witness() -> subprocess.Popen[bytes]:
    """A `cat` that waits for input, and so ends when we do."""
    quiet, script = subprocess.DEVNULL, "ulimit -c 0; exec cat"
    return subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={})
