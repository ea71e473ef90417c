"""An interactive bash on a real pseudo-terminal."""

import contextlib
import fcntl
import os
import re
import select
import termios

from harness import wait_until


class Terminal:
    def __init__(self, sh):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 100))
        self.unread = ""
        sh.start(
            *["env", "PS1=ready> ", "bash", "--norc", "--noprofile", "--noediting", "-i"],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={"TERM": "dumb", "HISTFILE": "/dev/null"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.expect("ready> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Waits for a pattern, and returns all up to its end."""

        def found():
            with contextlib.suppress(OSError):
                while select.select([self.master], [], [], 0)[0]:
                    self.unread += os.read(self.master, 65536).decode(errors="replace")
            return re.search(pattern, self.unread)

        try:
            end = wait_until(found, repr(pattern)).end()
        except AssertionError as error:
            raise AssertionError(f"{error}; the terminal shows {self.unread!r}") from None
        seen, self.unread = self.unread[:end], self.unread[end:]
        return seen

    def exit_code(self):
        self.expect("ready> ")
        self.type("echo code=$?.\n")
        return int(re.search(r"code=(\d+)\.", self.expect(r"code=\d+\.\s+ready> "))[1])

    def close(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None
