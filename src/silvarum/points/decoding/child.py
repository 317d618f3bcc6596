"""The program of a decoding process. It is run as a script, and imports lazrs alone, to start in 20 ms.

Requests come on standard input, and it ends when that closes, as it does if its parent is killed. Points
pass through a nameless file that both processes map. That is handed over as standard error, since only the
three standard streams pass to a child in the same way on every system.
"""

import marshal
import mmap
import os
import signal
import sys


def serve() -> None:
    import lazrs

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    shared = memoryview(mmap.mmap(2, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    while size := int.from_bytes(sys.stdin.buffer.read(4)):
        laszip, chunks, selection, middle, end = marshal.loads(sys.stdin.buffer.read(size))
        lazrs.decompress_points_with_chunk_table(
            shared[middle:end], laszip, shared[:middle], chunks, lazrs.DecompressionSelection(selection)
        )
        os.write(1, b"+")


if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # the folder that holds lazrs
    serve()
