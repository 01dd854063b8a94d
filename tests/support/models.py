from pydantic import BaseModel


def untyped(value, at=""):
    """The places in a parsed answer that no model describes."""
    if isinstance(value, BaseModel):
        yield from (f"{at}/{name}" for name in value.model_extra)
        for name in type(value).model_fields:
            yield from untyped(getattr(value, name), f"{at}/{name}")
    elif isinstance(value, list):
        for item in value:
            yield from untyped(item, at)
    elif isinstance(value, dict):
        yield at
