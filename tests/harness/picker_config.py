"""EndpointPickerConfigs, as flags."""

import json


def plugin(kind, **parameters):
    return {"type": kind, "parameters": parameters}


def config(*plugins, **sections):
    head = {"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig"}
    return "--config-text", json.dumps({**head, "plugins": plugins, **sections})
