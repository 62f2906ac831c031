"""`provenance`: stops a call that is aimed at something which only a stranger's text supplied."""

from hookbus.handlers.provenance.handler import Provenance

__all__ = ["Provenance"]
