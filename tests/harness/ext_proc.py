"""The messages of Envoy's ext_proc and of gRPC health, as far as the picker uses them."""

import json

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, struct_pb2

NONE, STREAMED, BUFFERED, BUFFERED_PARTIAL, DUPLEX = range(5)
DESTINATION = "x-gateway-destination-endpoint"

# Each field is "name number type". `*` repeats it, and `|` puts it in its message's oneof.
SCHEMA = {
    "HeaderValue": "key 1 string, value 2 string, raw_value 3 bytes",
    "HeaderMap": "headers 1 *HeaderValue",
    "HttpHeaders": "headers 1 HeaderMap, end_of_stream 3 bool",
    "HttpBody": "body 1 bytes, end_of_stream 2 bool",
    "HttpTrailers": "trailers 1 HeaderMap",
    "Namespace": "key 1 string, value 2 Struct",
    "Metadata": "filter_metadata 1 *Namespace",
    "ProtocolConfiguration": "request_body_mode 1 int32, response_body_mode 2 int32",
    "ProcessingRequest": "request_headers 2 |HttpHeaders, response_headers 3 |HttpHeaders,"
    "request_body 4 |HttpBody, response_body 5 |HttpBody, request_trailers 6 |HttpTrailers,"
    "response_trailers 7 |HttpTrailers, metadata_context 8 Metadata, observability_mode 10 bool,"
    "protocol_config 11 ProtocolConfiguration",
    "HeaderValueOption": "header 1 HeaderValue, append_action 3 int32",
    "HeaderMutation": "set_headers 1 *HeaderValueOption, remove_headers 2 *string",
    "BodyMutation": "body 1 |bytes, clear_body 2 |bool, streamed_response 3 |HttpBody",
    "CommonResponse": "status 1 int32, header_mutation 2 HeaderMutation,"
    "body_mutation 3 BodyMutation, clear_route_cache 5 bool",
    "Response": "response 1 CommonResponse",
    "TrailersResponse": "header_mutation 1 HeaderMutation",
    "HttpStatus": "code 1 int32",
    "ImmediateResponse": "status 1 HttpStatus, headers 2 HeaderMutation, body 3 bytes",
    "ProcessingResponse": "request_headers 1 |Response, response_headers 2 |Response,"
    "request_body 3 |Response, response_body 4 |Response, request_trailers 5 |TrailersResponse,"
    "response_trailers 6 |TrailersResponse, immediate_response 7 |ImmediateResponse,"
    "dynamic_metadata 8 Struct",
    "HealthRequest": "service 1 string",
    "HealthResponse": "status 1 int32",
    "HealthEntry": "key 1 string, value 2 HealthResponse",
    "HealthList": "statuses 1 *HealthEntry",
}


def _add_field(message, name, number, kind):
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
    if kind.startswith("|"):
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")
        field.oneof_index = 0
    kind = kind.lstrip("*|")
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type_name = ".google.protobuf.Struct" if kind == "Struct" else f".harness.{kind}"


def _classes():
    file = descriptor_pb2.FileDescriptorProto(name="harness.proto", package="harness")
    file.syntax = "proto3"
    file.dependency.append(struct_pb2.DESCRIPTOR.name)
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for field in fields.split(","):
            _add_field(message, *field.split())
    types = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return {
        name: message_factory.GetMessageClass(types.message_types_by_name[name]) for name in SCHEMA
    }


MESSAGES = _classes()
ProcessingRequest = MESSAGES["ProcessingRequest"]
ProcessingResponse = MESSAGES["ProcessingResponse"]


def as_bytes(value):
    if isinstance(value, dict):
        value = json.dumps(value)
    return value if isinstance(value, bytes) else str(value).encode()


def _message(modes=None, subset=None, served=None, **fields):
    message = ProcessingRequest(**fields)
    if modes:
        message.protocol_config.SetInParent()
        message.protocol_config.request_body_mode = modes[0]
        message.protocol_config.response_body_mode = modes[1]
    spaces = message.metadata_context.filter_metadata
    if subset is not None:
        spaces.add(key="envoy.lb.subset_hint").value.update({f"{DESTINATION}-subset": subset})
    if served is not None:
        spaces.add(key="envoy.lb").value.update({f"{DESTINATION}-served": served})
    return message


def _headers(headers, end):
    """A header whose value is None is left out, and one whose value is a list is repeated."""
    pairs = [
        {"key": name, "raw_value": as_bytes(value)}
        for name, values in headers.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    return {"headers": {"headers": pairs}, "end_of_stream": end}


def request_headers(headers=None, path="/v1/chat/completions", end=False, **more):
    """`more` may be modes=(REQUEST, RESPONSE), subset=[...] or "a,b", and served="ip:port"."""
    every = {":method": "GET" if end else "POST", ":path": path, **(headers or {})}
    return _message(request_headers=_headers(every, end), **more)


def response_headers(status=200, headers=None, end=False, **more):
    return _message(response_headers=_headers({":status": status, **(headers or {})}, end), **more)


def request_body(body, end=True, **more):
    return _message(request_body={"body": as_bytes(body), "end_of_stream": end}, **more)


def response_body(body, end=True, **more):
    return _message(response_body={"body": as_bytes(body), "end_of_stream": end}, **more)


def request_trailers():
    return _message(request_trailers={})


def response_trailers():
    return _message(response_trailers={})
