"""A TCP relay on loopback that can drop or silence the connections to a service."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target):
        """`target` is a host and a port, or the path of a Unix socket."""
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open, self._silenced, self._flowing = {}, set(), threading.Event()
        self._flowing.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self.drop()
        self.resume()

    def pause(self):
        """Hold all traffic back, as a frozen service would."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def drop(self):
        for near, (far, _) in [*self._open.items()]:
            _shut(near)
            _shut(far)

    def silence(self, chosen=lambda said: True):
        """Swallow all further traffic of the connections whose client has said a certain thing."""
        self._silenced |= {near for near, (_, said) in [*self._open.items()] if chosen(bytes(said))}

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        family = socket.AF_UNIX if isinstance(self._target, str) else socket.AF_INET
        with contextlib.suppress(OSError), near, socket.socket(family) as far:
            far.connect(self._target)
            for end in (near, far)[: 1 if family == socket.AF_UNIX else 2]:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open[near] = far, (said := bytearray())
            back = threading.Thread(target=self._copy, args=(far, near, near), daemon=True)
            back.start()
            self._copy(near, far, near, said)
            back.join()
        self._open.pop(near, None)
        self._silenced.discard(near)

    def _copy(self, source, sink, near, said=None):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self._flowing.wait()
                if said is not None and len(said) < 4096:
                    said += data
                if near not in self._silenced:
                    sink.sendall(data)
        # The client of a silent connection never learns that the service has given up on it.
        if near not in self._silenced or source is near:
            _shut(sink)


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
