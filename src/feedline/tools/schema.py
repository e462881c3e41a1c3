"""The plan's JSON Schema, for editors. It is derived from the plan's own types."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from feedline.loader.recipes.recipe import Recipe
from feedline.plan.plan import Plan
from feedline.plan.tasks import TASKS, recipe_of

Schema = dict[str, Any]

_REFERENCE = {"type": "string", "pattern": r"^[^:\s]+:[^:\s]+$"}
#: What may stand for a number, by the name of the function that reads it.
_WORDS = {
    "_fraction": {"type": "string", "pattern": r"^\d+/\d+$"},
    "_decay": {"enum": [True, False, "yes", "no", "on", "off"]},
}


class _WithShortForms(GenerateJsonSchema):
    """Wherever a plan's type rewrites a value before checking it, it takes a short form."""

    def function_before_schema(self, schema: Any) -> Schema:
        full = self.generate_inner(schema["schema"])
        words = _WORDS.get(schema["function"]["function"].__name__)
        return {"anyOf": [full, words]} if words else _widened(full)

    def model_schema(self, schema: Any) -> Schema:
        full = super().model_schema(schema)
        if schema["cls"].short_for:
            full["type"] = ["object", "string", "integer"]
        return full

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def plan_schema() -> Schema:
    schema = Plan.model_json_schema(schema_generator=_WithShortForms)
    parts = schema["$defs"]
    # These mappings pass on the keys that they do not know, or take torch's names for theirs.
    for name in ("OptimizerKeys", "LossKeys"):
        parts[name]["additionalProperties"] = True
    model = parts["ModelKeys"]
    model["if"] = {"properties": {"name": _REFERENCE}, "required": ["name"]}
    model["else"] = {"propertyNames": {"enum": list(model["properties"])}}
    model["additionalProperties"] = True
    schedule = parts["ScheduleKeys"]["properties"]
    schedule |= {"gamma": schedule["factor"], "step_size": schedule["every"]}
    schema["properties"]["task"]["anyOf"] = [{"enum": list(TASKS)}, _REFERENCE]
    for task in TASKS:
        parts[f"{task}-transform"] = _transform(recipe_of(task))
    return {
        "$schema": _WithShortForms.schema_dialect,
        **schema,
        "description": "A feedline plan.",
        "allOf": [_transforms_of(task) for task in TASKS],
    }


def _widened(full: Schema) -> Schema:
    """A list may be its only entry, a pair one number, and a name a number."""
    if "anyOf" in full:
        return full | {"anyOf": [_widened(each) for each in full["anyOf"]]}
    if full.get("type") == "array":
        return {"anyOf": [full, full["prefixItems"][0] if "prefixItems" in full else full["items"]]}
    if full.get("type") == "string" and "enum" not in full:
        return full | {"type": ["string", "number"]}
    return full


def _transform(recipe: Recipe) -> Schema:
    settings = {}
    for name, kind in recipe.transforms.items():
        own = TypeAdapter(kind).json_schema(schema_generator=_WithShortForms)
        settings[name] = own | {"type": ["object", "null"], "additionalProperties": False}
    with_settings = {
        "type": "object",
        "properties": settings,
        "patternProperties": {_REFERENCE["pattern"]: {"type": ["object", "null"]}},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    return {"anyOf": [{"enum": list(settings)}, _REFERENCE, with_settings]}


def _transforms_of(task: str) -> Schema:
    """The rule that a plan for `task` names only that task's transforms."""
    one = {"$ref": f"#/$defs/{task}-transform"}
    transforms = {"anyOf": [{"type": ["array", "null"], "items": one}, one]}
    group = {"properties": {"transforms": transforms}}
    crops = (
        {"additionalProperties": group} if recipe_of(task).takes_crops() else {"maxProperties": 0}
    )
    stage = {"properties": {"transforms": transforms, "crops": crops}}
    return {
        "if": {"properties": {"task": {"const": task}}, "required": ["task"]},
        "then": {"properties": {"stages": stage | {"items": stage}, "val_transforms": transforms}},
    }
