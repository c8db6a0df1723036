from types import SimpleNamespace

from fastapi.routing import iter_route_contexts
from pydantic import TypeAdapter

from mnemolog.schemas.event import Event
from mnemolog.service.app import create_app


def test_every_body_in_the_reference_is_filled_in_with_a_valid_one():
    app = create_app(SimpleNamespace(stores=SimpleNamespace(keyring=None)))
    paths, examples = app.openapi()["paths"], {}
    for route in iter_route_contexts(app.routes):
        if field := getattr(route, "body_field", None):
            [method] = route.methods
            body = paths[route.path][method.lower()]["requestBody"]["content"]["application/json"]
            assert "example" in body, f"Add {method} {route.path} to service/examples.py"
            examples[route.path] = TypeAdapter(field.field_info.annotation).validate_python(body["example"])
    assert [Event.model_validate(event).user_id for event in examples["/v1/events"].events] == ["alice"]
    assert examples["/v1/erasures"].dry_run
