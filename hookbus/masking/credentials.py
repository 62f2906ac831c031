"""Detectors of secrets that their shape or place gives away: vendors' keys, private keys and passwords."""

from __future__ import annotations

import re
from functools import partial

from hookbus.masking.detector import EDGE, Detector, Span, before
from hookbus.masking.evidence import (
    RANDOM,
    has_key_material,
    is_harmless,
    is_real_token,
    is_real_value,
    is_reference,
)
from hookbus.masking.named_values import read_argument

# Keys and tokens that their vendors mark with a prefix or a layout of their own


_ALNUM = "[A-Za-z0-9]"
_BASE64 = "[A-Za-z0-9+/=]"

# A shape has no upper length, so that a token is still masked whole when its vendor makes it longer.
_KEYS = {
    # Models
    "OpenAI, Anthropic, DeepSeek, OpenRouter": r"sk-[\w-]{16,}",
    "Amazon Bedrock": rf"ABSK{_BASE64}{{100,}}|bedrock-api-key-{_BASE64}{{24,}}",
    "Hugging Face, Groq, Replicate": rf"(?:hf|api_org|gsk|r8)_{_ALNUM}{{30,}}",
    "xAI, Perplexity, Cerebras": rf"(?:xai|pplx|csk)-{_ALNUM}{{30,}}",
    "NVIDIA, Tavily": r"(?:nvapi|tvly)-[\w-]{24,}",
    "LangSmith, Pinecone, Weights & Biases": r"(?:lsv2_(?:pt|sk)|pcsk|wandb_v1)_[\w+/=-]{20,}",
    # Clouds and hosting
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16,}",
    "Alibaba Cloud, Tencent Cloud": rf"LTAI{_ALNUM}{{12,}}|AKID{_ALNUM}{{28,}}",
    "Google": r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",
    "Cloudflare": r"v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}",
    "DigitalOcean, Netlify, Render": rf"(?:do[opr]_v1|nfp)_{_ALNUM}{{30,}}|rnd_{_ALNUM}{{28,}}",
    "Fly.io": rf"fo1_[\w-]{{40,}}|fm(?:1[ar]|2)_{_BASE64}{{80,}}",
    "Heroku, Scalingo, OpenShift": r"(?:HRKU-|tk-us-|sha256~)[\w-]{36,}",
    "Tailscale": r"tskey-[\w-]{24,}",
    # Code, packages and deployment
    "GitHub": r"gh[pousr]_\w{20,}|github_pat_\w{20,}",
    "GitLab": r"gl(?:pat|dt|rt|ptt|cbt|oas|ffct|ft|imt|agent|soat)-[\w-]{16,}(?:\.\w+)*|GR1348941[\w-]{20,}",
    "Atlassian": r"AT[AC]TT3[\w=-]{30,}",
    "npm, RubyGems, Clojars": rf"(?:npm|rubygems|CLOJARS|clojars)_{_ALNUM}{{30,}}",
    "PyPI, Docker Hub": r"pypi-Ag[\w-]{30,}|dckr_[op]at_[\w+/=-]{20,}",
    "Artifactory": rf"(?:AKCp|cmVmd){_ALNUM}{{56,}}",
    "Sourcegraph, CircleCI, Buildkite": r"(?:sgp|CCIPAT|bkua)_\w{40,}",
    "Pulumi, Infracost, Prefect": rf"(?:pul-|ico-|pn[ub]_){_ALNUM}{{32,}}",
    "Harness": rf"[ps]at\.[\w-]{{22}}\.{_ALNUM}{{24}}\.{_ALNUM}{{20,}}",
    "Octopus Deploy": r"API-[A-Z0-9]{26,}",
    # Secret stores
    "Vault": r"hv[sbr]\.[\w-]{24,}",
    "1Password": rf"A3-[A-Z0-9]{{6}}(?:-[A-Z0-9]{{5,11}}){{4,}}|ops_eyJ{_BASE64}{{40,}}",
    "Doppler": rf"dp\.(?:pt|ct|sa|scim|audit|st(?:\.[a-z0-9_-]+)?)\.{_ALNUM}{{40,}}",
    "Authress": rf"(?:sc|ext|scauth|authress)_{_ALNUM}+\.{_ALNUM}{{4,6}}\.acc[_-][\w-]+\.[\w+/=-]{{30,}}",
    # Data and monitoring
    "Databricks": r"dapi[0-9a-f]{32,}(?:-\d)?",
    "Supabase, Neon": rf"sbp_{_ALNUM}{{30,}}|sb_secret_[\w+/=-]{{20,}}|napi_[a-z0-9]{{60,}}",
    "PlanetScale": r"pscale_(?:tkn|oauth|pw)_[\w=.-]{32,}",
    "Grafana, Sentry": r"(?:glsa|glc|sntry[su])_[\w+/=-]{20,}|eyJrIjoi[\w=]{60,}",
    "New Relic": r"NRAK-[A-Z0-9]{27,}|NRII-[\w-]{32,}",
    "Dynatrace": rf"dt0[a-z]\d\d\.{_ALNUM}{{24}}\.{_ALNUM}{{64,}}",
    "PostHog": rf"phx_{_ALNUM}{{40,}}",
    # Payments and shipping
    "Stripe": r"[sr]k_(?:live|test|prod)_\w{10,}|whsec_[\w+/=]{16,}",
    "Square": r"sq0(?:atp|csp)-[\w-]{22,}|EAAA[\w-]{60}",
    "Shopify": rf"shp(?:at|ca|pa|ss)_{_ALNUM}{{30,}}",
    "Flutterwave": rf"FLWSECK(?:_TEST)?-{_ALNUM}{{12,}}(?:-X)?",
    "Duffel, Shippo": r"(?:duffel|shippo)_(?:test|live)_[\w=-]{40,}",
    "EasyPost": rf"EZ[AT]K{_ALNUM}{{54,}}",
    "SettleMint": rf"sm_[aps]at_{_ALNUM}{{16,}}",
    # Messages and work
    "Slack": r"(?:xoxe\.)?(?:xox[a-z]|xapp)-[\w-]{10,}",
    "SendGrid": r"SG\.[\w-]{16,}\.[\w-]{16,}|SG\.[\w=.-]{66,}",
    "Twilio, Mailgun": r"SK[0-9a-fA-F]{32,}|key-[0-9a-f]{32,}",
    "Brevo": rf"x(?:key|smtp)sib-[0-9a-f]{{64}}-{_ALNUM}{{16,}}",
    "Meta": rf"EAA[MC]{_ALNUM}{{100,}}",
    "Linear, Notion, ReadMe": rf"(?:lin_api|ntn|rdme)_{_ALNUM}{{30,}}",
    "Airtable": rf"pat{_ALNUM}{{14}}\.[0-9a-f]{{64,}}",
    "Postman, Figma, Frame.io, Typeform": r"(?:PMAK-|figd_|fio-u-|tfp_)[\w=-]{30,}",
    "Adobe, 42": rf"(?:p8e|s-s4t2(?:ud|af))-{_ALNUM}{{32,}}",
    "hookbus": r"hb_[\w-]{30,}",
}
# These have their mark further in, so the prefilter looks for that.
_MARKED_INSIDE = {
    r"\dQ~": r"[\w~.]{3}\dQ~[\w~.-]{31,}",  # Microsoft Entra
    r"\.atlasv1\.": rf"{_ALNUM}{{14}}\.atlasv1\.[\w=-]{{60,}}",  # Terraform Cloud
    r"_mmk": rf"{_ALNUM}{{6}}_{_ALNUM}{{29}}_mmk",  # MaxMind
    r"[0-9a-f]{4}-us\d": r"[0-9a-f]{32}-us\d\d?",  # Mailchimp
}
_WEBHOOK_URLS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
    r"|\.webhook\.office\.com/webhookb2/"
)
_HYPHENATED_WORDS = re.compile(rb"sk(?>-[a-z]{1,15}+){3,}+")
_GOES_ON = re.compile(rb"[\w+/=-]|\r?\n[A-Za-z0-9+/]{60}")
_ENCODED_DATA = re.compile(rb"[A-Za-z0-9+/\r\n]{99}[+/]|[\w-]{99}[_-]")


def _vendors_key(text: bytes, start: int, end: int) -> Span | None:
    """A long run of base64 holds every short prefix by chance."""
    lead = before(text, start, 100)
    is_chance: object = _ENCODED_DATA.fullmatch(lead) and not lead.endswith((b"----", b"____"))
    if text.startswith(b"EAAA", start):  # base64 of zeros is full of these
        is_chance = is_chance or _GOES_ON.match(text, end) or b"AAAA" in text[start + 4 : end]
    return None if is_chance or _HYPHENATED_WORDS.fullmatch(text, start, end) else (start, end)


# Private keys, JWTs, and passwords in URLs, sentences and commands


_PEM_LABEL = r"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_PEM_END = re.compile(rf"-----END {_PEM_LABEL}".encode())
# Lines of base64, with room between them for headers, line numbers and escaped line ends.
_PEM_BODY = re.compile(rb"(?s)(?>.{0,120}?[A-Za-z0-9+/]{24,}+=*+)++(?:(?>\s|\\[rn])++[A-Za-z0-9+/=]++)?")
# In base64, what follows `-----BEGIN `: PRIVATE, RSA PRIV, EC PRIV and OPENSSH.
_ENCODED_LABELS = "QUklWQVRF|SU0EgUFJJV|FQyBQUklW|PUEVOU1NI"

_RANDOM = re.compile(RANDOM.encode())


def _private_key(text: bytes, start: int, end: int) -> Span | None:
    """Up to the END line, or as far as the key goes when its end was cut off."""
    dashes = text.find(b"-----", end)
    if dashes >= 0 and (last_line := _PEM_END.match(text, dashes)):
        return start, last_line.end()
    body = _PEM_BODY.match(text, end, dashes if dashes >= 0 else len(text))
    return (start, body.end()) if body else None


def _putty(text: bytes, start: int, end: int) -> Span:
    """The next line's name, `Private-MAC`, begins like more base64."""
    return start, start + len(text[start:end].removesuffix(b"Private").rstrip())


def _jwt(text: bytes, start: int, end: int) -> Span | None:
    """Without a dot it is just base64 of JSON, unless the text stops in the middle of a long header."""
    return (start, end) if text.find(b".", start, end) >= 0 or end == len(text) > start + 1000 else None


def _url_password(text: bytes, start: int, end: int) -> Span | None:
    return None if is_reference(text[start : end - 1]) else (start, end - 1)


def _unlike_a_word(text: bytes, start: int, end: int) -> Span | None:
    """In a sentence, only a digit or a capital inside it tells a secret from the next word."""
    return (start, end) if re.search(rb"[0-9]|[a-z][A-Z]", text[start:end]) else None


def _spoken_password(text: bytes, start: int, end: int) -> Span | None:
    end = start + len(text[start:end].rstrip(b".,;)"))
    return _unlike_a_word(text, start, end)


def _random(text: bytes, start: int, end: int) -> Span | None:
    if is_harmless(before(text, start, 40).rstrip(b"\"'`:| \t\r\n")):
        return None
    return (start, end) if _RANDOM.search(text, start, min(end, start + 64)) else None


def _with_a_digit(text: bytes, start: int, end: int) -> Span | None:
    value = text[start:end]
    is_a_name = re.fullmatch(rb"[a-z]++(?>[_-][a-z]++\d*+)++", value) or is_reference(value)
    return (start, end) if re.search(rb"\d", value) and not is_a_name else None


def _argument(text: bytes, start: int, end: int) -> Span | None:
    return read_argument(text, start)


_SAME_COMMAND = r"(?: [^\n|;&]*?)?"
_NAME = r"(?i:api[ _-]?key|(?:secret|access)[_-]?key|password|secret|token|authorization)"
_PASSWORD_OPTIONS = "|".join(
    rf"{program}{_SAME_COMMAND} {option} "
    for program, option in [
        ("(?:(?:az|docker|podman) login|mongo(?:sh|dump|restore|export|import))", "-p"),
        ("redis-cli", "-a"),
        ("sqlcmd", "-P"),
        ("gh secret set", "(?:-b|--body)"),
    ]
)
_DATABASE_LOGIN = r"(?:sql|postgres|redis|mongodb|amqp)[\w+]*://[\w.-]*:"  # its path never holds an `@`

_by_place = partial(Detector, proof=is_real_value)
_PEM_TAIL = rf"-----END {_PEM_LABEL}"

DETECTORS = (
    Detector("api_key", "|".join(_KEYS.values()), _vendors_key, proof=is_real_token),
    Detector(
        "api_key", "|".join(_MARKED_INSIDE.values()), proof=is_real_token, hint="|".join(_MARKED_INSIDE)
    ),
    Detector("api_key", r"\d{8,10}:AA[\w-]{30,}", after=f"{EDGE}|bot", proof=is_real_token),  # Telegram
    Detector("api_key", r"[\w/@-]{20,}", after=_WEBHOOK_URLS, proof=is_real_token),
    Detector("private_key", rf"-----BEGIN {_PEM_LABEL}", _private_key, after="", proof=has_key_material),
    Detector("private_key", rf"(?:{_BASE64}{{40,}}\s+)+(?:{_BASE64}+\s+)?{_PEM_TAIL}", hint=_PEM_TAIL),
    Detector("private_key", rf"{_BASE64}{{20,}}(?:\r?\n{_BASE64}+)*", _putty, r"Private-Lines: \d+\s+"),
    Detector("private_key", r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
    Detector("private_key", rf"LS0tLS1CRUdJTiB(?:{_ENCODED_LABELS}){_BASE64}{{40,}}"),
    Detector("jwt", r"eyJ[\w-]{8,}(?:\.[\w-]+|\.\.[\w-]+)*", _jwt),
    Detector("jwt", rf"ZXlKaGJHY2lPaU{_BASE64}{{40,}}"),  # in base64 once more
    # A password may hold `@` or `/`. Digits and then a path are a port.
    _by_place(
        "password",
        r"""(?:\d+|\d*[^\d/?#\s@"](?:[^\s/"]*|[^\s@"]*)|[#?@][^\s/"]+)@""",
        _url_password,
        after=r"""://[^\s:/"\[]*:""",
    ),
    _by_place("password", r"""[^\s\d"][^\s"',]*@""", _url_password, after=_DATABASE_LOGIN),
    _by_place("secret", r"[\w-]{20,}@", _url_password, after=r"https?://"),
    _by_place("secret", r"[\w%+/=.-]{16,}", _unlike_a_word, after=r"(?i:[?&](?:key|sig|[\w-]*signature)=)"),
    _by_place("secret", r"[\w.~+/-]{8,}=*", _unlike_a_word, after=rf"{EDGE}(?:Bearer|bearer|BEARER) +"),
    _by_place(
        "password",
        r"""[^\s"'$<\[(][^\s"']{5,}""",
        _spoken_password,
        after=r"(?i:pass(?:word|phrase|code) (?:is:? |was |to )?)",
    ),
    _by_place("password", r"[!-~]{4,}", _spoken_password, after=r"(?:密码|口令)(?:是|为) ?"),
    _by_place("password", r"""["'][^\s),]""", _argument, after=r"(?i:identified by|password(?: is)?) +"),
    _by_place("password", r"""["']""", _argument, after=r"ConvertTo-SecureString (?:-String )?"),
    _by_place("password", r"\S+", after=r"password is generated for \S+: "),
    _by_place(
        "password",
        r"""[^\s"'$][^\s"']*""",
        after=rf"""curl{_SAME_COMMAND} (?:-u ?|--user[ =])["']?[^\s:]*:""",
    ),
    _by_place(
        "password", r"""["']""", _argument, after=r"""(?i:auth|credentials) ?=? ?\(["'][^"'\s]*["'], ?"""
    ),
    _by_place("password", r"\S", _argument, after=rf"(?:mysql\w*|mariadb){_SAME_COMMAND} -p"),
    _by_place(
        "password",
        r"\S",
        _argument,
        after=rf"sshpass -p ?|(?:requirepass|masterauth|bindpw) +|{_PASSWORD_OPTIONS}|{EDGE}PASS=",
    ),
    _by_place(
        "password",
        r"[^\s|]+ ?\| ?(?:sudo -S|[\w .:/-]*--(?:password-stdin|with-token))",
        _argument,
        after=r"echo (?:-n )?",
    ),
    _by_place("secret", r"""["']?[\w.-]+=""", _argument, after=rf"curl{_SAME_COMMAND} -b "),
    # After a name with no `=`: in a sentence, a table or a command, or on the next line.
    _by_place(
        "secret", r"\w[\w+/=.~-]{10,}[\w=]", _random, after=rf"""{_NAME}(?: is| provided)?"?:?[\s|]+["'`]?"""
    ),
    _by_place("secret", r"""[^\s"'\\]{8,}""", _with_a_digit, after=r"""\.login\(["'][^"'\s]*["'], ?["']"""),
)
