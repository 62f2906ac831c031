"""The keys and tokens that their vendors mark with a prefix or a layout of their own."""

from __future__ import annotations

import re

from hookbus.masking.detector import EDGE, Detector, Span, before
from hookbus.masking.evidence import is_real_token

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


def _key(text: bytes, start: int, end: int) -> Span | None:
    """A long run of base64 holds every short prefix by chance."""
    lead = before(text, start, 100)
    is_chance: object = _ENCODED_DATA.fullmatch(lead) and not lead.endswith((b"----", b"____"))
    if text.startswith(b"EAAA", start):  # base64 of zeros is full of these
        is_chance = is_chance or _GOES_ON.match(text, end) or b"AAAA" in text[start + 4 : end]
    return None if is_chance or _HYPHENATED_WORDS.fullmatch(text, start, end) else (start, end)


DETECTORS = (
    Detector("api_key", "|".join(_KEYS.values()), _key, proof=is_real_token),
    Detector(
        "api_key", "|".join(_MARKED_INSIDE.values()), proof=is_real_token, hint="|".join(_MARKED_INSIDE)
    ),
    Detector("api_key", r"\d{8,10}:AA[\w-]{30,}", after=f"{EDGE}|bot", proof=is_real_token),  # Telegram
    Detector("api_key", r"[\w/@-]{20,}", after=_WEBHOOK_URLS, proof=is_real_token),
)
