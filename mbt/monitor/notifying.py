"""Sending changes of status through Apprise, on a thread of its own, so that tracking never waits."""

import json
import logging
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

from mbt.core import extras
from mbt.core.errors import InputError, MbtError
from mbt.monitor import changes
from mbt.monitor.store import Store

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0  # seconds before another try, which double
_LAST_TRY = 30.0  # seconds that the end of a run waits for what is unsent
_TIMEOUT = 25.0  # seconds that a web hook may take
Receiver = Callable[[dict[str, Any]], str | None]  # It takes a change, and gives the cause of a failure.


def _receiver(url: str, number: int) -> Receiver:
    try:
        import apprise
        import requests
    except ImportError as error:
        raise MbtError(f"--notify needs Apprise: {extras.advice('notify')}.") from error
    logging.getLogger("apprise").disabled = True  # Its messages may quote a URL, which holds a password.
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="mbt", body_format="text"))

    def notify(change: dict[str, Any]) -> str | None:
        name = " · ".join(filter(None, (change["asset"], change["point"])))
        kind = {"act": "failure", "ok": "success"}.get(change["urgency"], "warning")
        body = f"{change['reason']}\nid: {change['id']}"
        return None if service.notify(body, f"{name}: {change['urgency']}", kind) else "it failed or refused"

    def post(change: dict[str, Any]) -> str | None:
        try:  # A redirect would turn the POST into a GET, and lose the change.
            response = requests.post(url, json=change, timeout=_TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:
            return type(error).__name__
        return None if response.status_code < 300 else f"HTTP status {response.status_code}"

    if service.add(url):
        return notify
    if re.match("https?://[^/]", url, re.IGNORECASE):
        return post
    raise InputError(f"Apprise does not understand URL {number} of --notify.")


class Notifier:
    """A change stays in the history until every receiver has taken it, so each gets it at least once."""

    def __init__(self, urls: Sequence[str], tell: Callable[[str], None]) -> None:
        self._receivers = [_receiver(url, number) for number, url in enumerate(urls, 1)]
        self._down = set[int]()
        self._sent = [0] * len(urls)  # the number of the last change that each receiver took in this run
        self._tell, self._woken, self._is_ending = tell, threading.Event(), False

    def started(self, store: Store) -> Self:
        self._store, self._thread = store, threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def wake(self) -> None:
        self._woken.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._is_ending = True
        self.wake()
        if kind is None:
            self._thread.join(_LAST_TRY)
            if self._thread.is_alive():
                self._tell("Not all changes have been sent yet. The next run with --notify sends the rest.")

    def _run(self) -> None:
        wait = None
        while True:
            is_last = self._is_ending
            self._woken.clear()
            longer = min(2 * wait, _LONGEST_WAIT) if wait else _FIRST_WAIT
            wait = None if self._send() else longer
            if is_last:
                return
            self._woken.wait(wait)

    def _send(self) -> bool:
        """Whether nothing is left. One receiver that is down does not keep the others from theirs."""
        down = set[int]()
        try:
            for some in changes.waiting(self._store, changes.SEND):
                for number, line in some:
                    for index in set(range(len(self._receivers))) - down:
                        if number > self._sent[index] and not self._send_one(index, json.loads(line)):
                            down.add(index)
                        else:
                            self._sent[index] = max(self._sent[index], number)
                    if not down:
                        changes.mark_told(self._store, changes.SEND, [number])
                    elif len(down) == len(self._receivers):
                        return False
        except MbtError:  # The history is locked or full, which the main thread reports.
            return False
        return not down

    def _send_one(self, receiver: int, change: dict[str, Any]) -> bool:
        """Whether it arrived. An outage is told once."""
        cause = self._receivers[receiver](change)
        if cause is None:
            self._down.discard(receiver)
        elif receiver not in self._down:
            self._down.add(receiver)
            self._tell(
                f"A change could not be sent to receiver {receiver + 1} ({cause}). "
                "It is kept in the history, and will be sent again."
            )
        return cause is None
