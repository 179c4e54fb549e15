"""Prints each way in which a SARIF file departs from the schema, which `scripts/test` puts into this environment."""

import json
import sys
from pathlib import Path

import jsonschema

schema = json.loads(Path(sys.prefix, "sarif-schema.json").read_text(encoding="utf-8"))
validator = jsonschema.validators.validator_for(schema)(schema)
for error in validator.iter_errors(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))):
    print(error.json_path, error.message)
