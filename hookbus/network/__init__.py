"""Sockets and HTTP for the clients of a bus. The command hook imports these, so they import very little."""
