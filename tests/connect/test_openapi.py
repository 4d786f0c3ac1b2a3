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
