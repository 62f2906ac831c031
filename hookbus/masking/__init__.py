"""Finding and masking secrets and personal data.

masker                  walks data, and is the way in
places                  what a value's keys say of it
scanner, gaps           runs the detectors over one text, and what they skip
detector, effort        what a detector is, and a bound on the work
credentials, personal   detectors by shape
names, named_values     detectors by a name such as `password`, and where its value ends
kubernetes              a detector of Secrets
evidence                tells a secret from code and placeholders
kinds                   what is found, and the tags that replace it
"""
