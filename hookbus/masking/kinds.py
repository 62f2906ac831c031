"""The kinds of thing that are masked. These names appear in tags and in a policy's `kinds`."""

SECRETS = ("api_key", "private_key", "jwt", "password", "secret")
PERSONAL = ("card", "iban", "email", "phone", "ssn", "cn_id")
