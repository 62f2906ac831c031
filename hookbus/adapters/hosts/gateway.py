"""The hook's requests to a gateway, and which of their failures are outages."""

from __future__ import annotations

from time import monotonic

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.link import HookError, OutageError, RefusedTokenError
from hookbus.errors import ConfigError, SetupError
from hookbus.network.http import HttpConnection, Server, TlsError, is_one_word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hookbus.adapters.hosts.link import Link

LARGEST_ANSWER = 64 * 1024 * 1024
_SURE_TO_BE_TAKEN = 64 * 1024


class Gateway:
    """`host` is named in each request, so that the gateway knows which agents it hears from."""

    def __init__(self, link: Link, host: str) -> None:
        url, token = link.address()
        try:
            self.server = Server(url, link.ca_file, link.environ)
        except ConfigError:
            raise HookError(
                "The gateway's address is wrong. Write http://HOST:PORT or https://HOST:PORT."
            ) from None
        if token and not is_one_word(token):
            raise HookError("The token is malformed. Give it just as `hookbus token create` printed it.")
        self.url, self._host, self._connection = self.server.url, host, HttpConnection(self.server)
        self._headers = {"Content-Type": "application/json", "Connection": "close", "Hookbus-Host": host}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def publish(self, event: dict[str, Any], seconds: float, *, can_ask: bool = False) -> dict[str, Any]:
        """The gateway's answer, with `Result`'s field names."""
        body = quick_json.dumps(event).encode()
        answer = self._post("/api/hook/publish", body, seconds, {"Hookbus-Can-Ask": "1"} if can_ask else {})
        if event.get("wait") is not False and not isinstance(answer.get("blocked"), bool):
            raise self._refusal(200, "")
        return answer

    def knock(self, seconds: float) -> None:
        """Raises if not even a connection can be had in that time."""
        try:
            self.server.connect(monotonic() + seconds, seconds).close()
        except SetupError:
            pass  # the request itself will explain it
        except OSError as error:
            raise self._out_of_reach(error) from None

    def hand_over(self, records: list[bytes], seconds: float) -> None:
        """Records of what was judged on this machine, each as JSON. The gateway takes each only once."""
        self._post("/api/hook/spool", b'{"records":[%s]}' % b",".join(records), seconds, {})

    def _post(self, path: str, body: bytes, seconds: float, headers: dict[str, str]) -> dict[str, Any]:
        status, content = self._request(path, self._headers | headers, body, seconds)
        try:
            answer = quick_json.loads(content)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            answer = {}
        if not 200 <= status < 300:
            raise self._refusal(status, str(answer.get("error") or "")[:500])
        return answer

    def _request(self, path: str, headers: dict[str, str], body: bytes, seconds: float) -> tuple[int, bytes]:
        try:
            return self._connection.request(
                "POST", path, headers, body, monotonic() + seconds, LARGEST_ANSWER
            )
        except TlsError as error:
            remedy = "For a private authority, give `hookbus install` its certificate with --ca-file."
            raise HookError(f"{error} {remedy}") from None
        except SetupError as error:
            raise HookError(f"{error} Then run `hookbus install {self._host}` again.") from None
        except TimeoutError:
            raise OutageError(
                f"No verdict came: {self._way} did not answer in {seconds:g} s. Check with `hookbus doctor`."
            ) from None
        except OSError as error:
            if self._connection.response and len(body) > _SURE_TO_BE_TAKEN:
                # No outage, or size would be a way past the policy.
                raise HookError(
                    f"Lost {self._way} over an event of {len(body)} bytes. Make it smaller."
                ) from None
            raise self._out_of_reach(error) from None
        except ValueError:
            raise HookError(f"What answers at {self.url} is no gateway. Check the address.") from None
        finally:
            self._connection.close()  # if it were kept, the server's closing it would pass for an outage

    @property
    def _way(self) -> str:
        return f"the gateway at {self.url}" + (f" through {self.server.proxy}" if self.server.proxy else "")

    def _out_of_reach(self, error: OSError) -> OutageError:
        cause = error.strerror or error
        return OutageError(f"Cannot reach {self._way} ({cause}). Start it, or check with `hookbus doctor`.")

    def _refusal(self, status: int, error: str) -> HookError:
        said = f"The gateway at {self.url} answered {status}" + (f": {error.rstrip('.')}." if error else ".")
        if status in (401, 403):
            return RefusedTokenError(f"{said} Run `hookbus install {self._host}` with an agent's --token.")
        if status in (502, 503, 504):
            return OutageError(f"{said} `hookbus doctor` says more.")
        if error:
            return HookError(said)
        return HookError(f"{said} That is no verdict: check the address with `hookbus doctor`.")
