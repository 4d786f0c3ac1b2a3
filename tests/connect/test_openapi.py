import json
import re

from openapi_spec_validator import validate


async def test_the_document_validates(server):
    document = await server.admin.get("/openapi.json")
    validate(document)
    assert set(re.findall(r'"\$ref": "([^"]*)/', json.dumps(document))) == {
        "#/components/parameters",
        "#/components/schemas",
    }


async def test_a_bad_model_name_is_the_requests_fault(team):
    for path, more in [
        ("/v1/agent-models", {}),
        ("S/plugins/models", {}),
        ("S/reviews", {"id": "r", "name": "r", "text": "Hello."}),
    ]:
        assert (await team.admin.call("POST", path, {"model": "0", **more})).refusal == (422, "model_unknown")
