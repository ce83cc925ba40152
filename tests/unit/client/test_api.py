import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gryvia.client import UnavailableError
from gryvia.client.api import Api
from gryvia.kubeconfig.contexts import Context


class Cutting(BaseHTTPRequestHandler):
    """Sends one line, and hangs up where the next chunk's length should be."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"6\r\nfirst\n\r\n")
        self.close_connection = True


def test_a_stream_that_breaks_off_is_said_to_be_cut():
    with HTTPServer(("127.0.0.1", 0), Cutting) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        lines = Api(Context("lab", {"server": url}, {}), request_seconds=30).lines("/log", {})

        assert next(lines) == b"first\n"
        with pytest.raises(UnavailableError, match=r"does not answer: the connection was cut$"):
            next(lines)
