"""What a seller says that a request needs."""

from pydantic import Field

from x402_trust.records.calls import Record

Scalar = str | bool | int | float | None


class InputField(Record):
    """A field that a seller declares, in the seller's words.

    `fields` are the members of an object, or of each object in an array. They are required only if this field is sent.
    `required_unless` names other fields: this one is needed if none of them is sent. A field with a `default`, which is
    JSON text, is never required. A long `enum` is cut, and then ends with "...".
    """

    name: str
    required: bool
    type: str | None = None
    description: str | None = None
    item_type: str | None = None
    enum: list[Scalar] = Field(default_factory=list)
    default: str | None = None
    required_unless: list[str] = Field(default_factory=list)
    fields: list["InputField"] = Field(default_factory=list)


class DeclaredInput(Record):
    """What a seller says that it needs, in the seller's words.

    `example` is an example of the request, and `output_example` one of the answer. Both are JSON text. A body that is a
    JSON array is shown as one field with the name "[]".
    """

    method: str | None = None
    query: list[InputField] = Field(default_factory=list)
    body: list[InputField] = Field(default_factory=list)
    example: str | None = None
    headers: list[InputField] = Field(default_factory=list)
    body_type: str | None = None
    output_example: str | None = None
    # "query" or "body", if we only assume that the fields belong there. Some of them may then be in the URL's path.
    _assumed_place: str | None = None
