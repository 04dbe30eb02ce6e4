"""The key behind placeholders, which lets equal secrets compare equal without being stored."""

import contextlib
import os
from hashlib import blake2b
from pathlib import Path

from replay.folders import config_folder


class Key:
    def __init__(self, secret: bytes) -> None:
        self._secret = blake2b(secret, digest_size=32).digest()
        self.name = self.digest("name", 2)

    @classmethod
    def throwaway(cls) -> "Key":
        return cls(os.urandom(32))

    @classmethod
    def of_user(cls) -> "Key":
        """`REPLAY_KEY`, else the key in the configuration folder, else one that lasts as long as the process."""
        if secret := os.environ.get("REPLAY_KEY"):
            return cls(os.fsencode(secret))
        try:
            return cls(_stored_secret(config_folder() / "key"))
        except (OSError, RuntimeError):
            return cls.throwaway()

    def digest(self, text: str, size: int = 6) -> str:
        return blake2b(text.encode(errors="surrogatepass"), key=self._secret, digest_size=size).hexdigest()


def _stored_secret(path: Path) -> bytes:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"key.{os.urandom(4).hex()}")
        draft.touch(mode=0o600)
        try:
            draft.write_text(os.urandom(32).hex())
            with contextlib.suppress(FileExistsError):  # Of workers that start together, the first wins.
                os.link(draft, path)
        finally:
            draft.unlink()
    if not (secret := path.read_bytes().strip()):
        raise OSError(f"{path} is empty")
    return secret
