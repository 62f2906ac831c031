"""Where the hook's verdicts come from: the gateway or, while that is away, the fallback policy."""

from __future__ import annotations

import sys
from time import monotonic

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.config import HookConfig, HookError, OutageError, RefusedTokenError
from hookbus.adapters.hosts.quick_json import Json
from hookbus.errors import ConfigError, SetupError
from hookbus.network.http import HttpConnection, Server, TlsError, is_one_word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from hookbus.adapters.hosts.spool import Spool

    Judge = Callable[[str, Json], tuple[Json, Json]]
    """Given a policy's path and an event, it gives the verdict and the masked record."""

GRACE = 1.0  # seconds for the way to the gateway and back, on top of what the bus is given
JUDGED_HERE = "The gateway is away, so hookbus judges by the fallback policy on this machine."
_FALLBACK_SECONDS = 15.0  # for loading a policy, on a busy machine
_UPLOAD_SECONDS = 2.0
LARGEST_ANSWER = 64 * 1024 * 1024
_SURE_TO_BE_TAKEN = 64 * 1024  # bytes, by any proxy on the way


def longest_run(timeout: float, review_wait: float, has_fallback: bool = False) -> float:
    """The seconds that the hook may spend on verdicts, whatever happens."""
    return (timeout + 2 * GRACE) * (2 if review_wait else 1) + review_wait + has_fallback * _FALLBACK_SECONDS


class VerdictSource:
    def __init__(self, config: HookConfig, saved_path: str, host: str, judge: Judge) -> None:
        self._config, self._host, self._judge = config, host, judge
        self._client: GatewayClient | None = None
        self._spool: Spool | None = None
        self.is_gateway_away = False
        self.gateway_status: str | None = None  # of its last verdict
        if config.fallback:
            from hookbus.adapters.hosts import spool

            self._spool = spool.Spool(saved_path, config)

    def notify(self, event: Json, seconds: float) -> None:
        """For an event that needs no verdict."""
        self._gateway.publish({**event, "wait": False}, seconds)

    def get(self, event: Json, *, can_ask: bool = False) -> Json:
        if not self._spool:
            return self._from_gateway(event, can_ask=can_ask)
        if not self.is_gateway_away:
            is_known_outage = self._spool.had_outage_lately()
            try:
                if is_known_outage:  # off the company's network, each call would else wait its whole timeout
                    self._gateway.check_connection(GRACE)
                return self._from_gateway(event, can_ask=can_ask)
            except OutageError as outage:
                self.is_gateway_away = True
                print(f"hookbus: {JUDGED_HERE} {outage}", file=sys.stderr)
                if not is_known_outage:
                    self._spool.note_outage()
        return self._from_fallback(event, can_ask)

    def after_review(self, event: Json, verdict: Json, *, was_for_user: bool = False) -> Json:
        """Waits for reviewers, and puts before them a call that the host's user could not be asked about.

        That is a request of its own, so that an outage during the wait is no reason to let the call through.
        """
        if verdict.get("status") != "pending":
            return verdict
        if self.is_gateway_away:
            return _without_reviewer(verdict)
        if not (wait := self._config.review_wait) and not was_for_user:
            return verdict
        try:
            return self._from_gateway(event | {"review_wait": wait, "trace_id": verdict.get("trace_id")})
        except OutageError:
            return verdict

    def upload_spool(self) -> None:
        if self._spool and self.gateway_status and not self.is_gateway_away:
            self._spool.upload(self._gateway.upload, _UPLOAD_SECONDS)

    @property
    def _gateway(self) -> GatewayClient:
        self._client = self._client or GatewayClient(self._config, self._host)
        return self._client

    def _from_gateway(self, event: Json, *, can_ask: bool = False) -> Json:
        timeout = self._config.timeout
        seconds = timeout + event.get("review_wait", 0) + GRACE
        try:
            verdict = self._gateway.publish({**event, "timeout": timeout}, seconds, can_ask=can_ask)
        except RefusedTokenError as refusal:
            if self._spool:
                self._spool.note_refusal(str(refusal))
            raise
        if verdict.get("status") in ("expired", "unavailable"):
            raise OutageError(f"{verdict.get('reason') or 'No verdict came.'} `hookbus doctor` says more.")
        if self._spool:
            self._spool.note_verdict(verdict)
        self.gateway_status = verdict.get("status")
        return verdict

    def _from_fallback(self, event: Json, can_ask: bool) -> Json:
        assert self._spool and self._config.fallback
        verdict, record = self._judge(self._config.fallback, event | self._spool.identity())
        is_denied = verdict["status"] == "pending" and not (can_ask and verdict["ask"])
        self._spool.add(_without_reviewer(record) if is_denied else record)
        if verdict["blocked"]:
            reason = str(verdict.get("reason") or verdict.get("error") or "No reason is given").rstrip(".")
            verdict["reason"] = f"{reason}. {JUDGED_HERE}"
        return verdict


class GatewayClient:
    """Tells outages from other failures. It names `host`, so that the gateway knows its agents."""

    def __init__(self, config: HookConfig, host: str) -> None:
        url, token = config.address()
        try:
            self.server = Server(url, config.ca_file, config.environ)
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

    def publish(self, event: Json, seconds: float, *, can_ask: bool = False) -> Json:
        """The gateway's answer, with `Result`'s field names."""
        body = quick_json.dumps(event).encode()
        answer = self._post("/api/hook/publish", body, seconds, {"Hookbus-Can-Ask": "1"} if can_ask else {})
        if event.get("wait") is not False and not isinstance(answer.get("blocked"), bool):
            raise self._refusal(200, "")
        return answer

    def check_connection(self, seconds: float) -> None:
        """Raises if not even a connection can be had in that time."""
        try:
            self.server.connect(monotonic() + seconds, seconds).close()
        except SetupError:
            pass  # the request itself will explain it
        except OSError as error:
            raise self._out_of_reach(error) from None

    def upload(self, records: list[bytes], seconds: float) -> None:
        """Records of what was judged on this machine, each as JSON. The gateway takes each only once."""
        self._post("/api/hook/spool", b'{"records":[%s]}' % b",".join(records), seconds, {})

    def _post(self, path: str, body: bytes, seconds: float, headers: dict[str, str]) -> Json:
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
            cause = f"{self._route} did not answer in {seconds:g} s"
            raise OutageError(f"No verdict came: {cause}. Check with `hookbus doctor`.") from None
        except OSError as error:
            if self._connection.response and len(body) > _SURE_TO_BE_TAKEN:
                # No outage, or size would be a way past the policy.
                raise HookError(
                    f"Lost {self._route} over an event of {len(body)} bytes. Make it smaller."
                ) from None
            raise self._out_of_reach(error) from None
        except ValueError:
            raise HookError(f"What answers at {self.url} is no gateway. Check the address.") from None
        finally:
            self._connection.close()  # if it were kept, the server's closing it would pass for an outage

    @property
    def _route(self) -> str:
        return f"the gateway at {self.url}" + (f" through {self.server.proxy}" if self.server.proxy else "")

    def _out_of_reach(self, error: OSError) -> OutageError:
        cause = error.strerror or error
        return OutageError(f"Cannot reach {self._route} ({cause}). Start it, or check with `hookbus doctor`.")

    def _refusal(self, status: int, error: str) -> HookError:
        said = f"The gateway at {self.url} answered {status}" + (f": {error.rstrip('.')}." if error else ".")
        if status in (401, 403):
            return RefusedTokenError(f"{said} Run `hookbus install {self._host}` with an agent's --token.")
        if status in (502, 503, 504):
            return OutageError(f"{said} `hookbus doctor` says more.")
        if error:
            return HookError(said)
        return HookError(f"{said} That is no verdict: check the address with `hookbus doctor`.")


def _without_reviewer(pending: Json) -> Json:
    cannot = "It needs a person's review, which must wait for the gateway."
    return pending | {"status": "blocked", "reason": f"{pending['reason']} {cannot}"}
