"""The service's answers as pydantic models. `x402_trust_api.models` has the same classes without this package."""

from x402_trust_api.models import *  # noqa: F403
