"""Records captures/samples/ from the LangGraph agent of the tests, against llama-server. Run `make samples`."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import replay
from tests.support import llama
from tests.support.agent import MISTAKES, build_agent, chat_model, converse
from tests.support.commands import SAMPLES


def main():
    os.environ["REPLAY_KEY"] = "samples"
    socket.gethostname = lambda: "laptop"
    SAMPLES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        model = llama.write_model(Path(scratch, "tiny.gguf"))
        for index, name in enumerate(["healthy", *MISTAKES]):
            api = ("anthropic", "chat", "responses")[index % 3]
            with llama.serve(model) as url, llama.serve(model) as second, replay.capture(Path(scratch, name)):
                converse(build_agent(chat_model(api, url), name, chat_model(api, second, "tiny-mini")), thread=name)
            [recorded] = Path(scratch, name).rglob("*.jsonl")
            shutil.copyfile(recorded, SAMPLES / f"{name}.jsonl")


if __name__ == "__main__":
    main()
