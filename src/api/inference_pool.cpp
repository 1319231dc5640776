#include "api/inference_pool.h"

#include "kube/crd.h"
#include "kube/patterns.h"
#include "kube/selector.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::api::InferencePool>();

namespace drover::api {

namespace patterns = kube::patterns;

void PoolSelector::describe(kube::Fields<PoolSelector>& field) {
  field(&PoolSelector::match_labels, "A pod must have every one of these labels.")
      .required()
      .size(1, 64)
      .length(0, 63)
      .pattern(patterns::label_value);
}

void PoolPort::describe(kube::Fields<PoolPort>& field) {
  field(&PoolPort::number, "A TCP port.").required().range(1, 65535);
}

void EndpointPickerRef::describe(kube::Fields<EndpointPickerRef>& field) {
  using Self = EndpointPickerRef;
  field(&Self::group, "The picker's API group. Empty for a Service.")
      .defaulted()
      .length(0, 253)
      .pattern(patterns::api_group);
  field(&Self::kind, "The picker's kind. A Service must not be of type ExternalName.")
      .defaulted()
      .length(1, 63)
      .pattern(patterns::kind);
  field(&Self::name, "The picker's name, in the pool's namespace.").required().length(1, 253);
  field(&Self::port, "The Service's own port, not the one that it targets.");
  field(&Self::failure_mode,
        "When the picker does not answer, FailClose fails the request and FailOpen lets the "
        "gateway choose a pod.")
      .defaulted();
  field.whole().rule("has(self.port) || self.kind != 'Service'",
                     "a picker of kind Service, which is the default, needs a port");
}

void InferencePoolSpec::describe(kube::Fields<InferencePoolSpec>& field) {
  using Self = InferencePoolSpec;
  field(&Self::selector, "Which pods of the pool's namespace belong to it.").required();
  field(&Self::target_ports, "Where the pods serve. Each port of each pod is one endpoint.")
      .required()
      .size(1, 8)
      .atomic()
      .rule("self.all(a, self.exists_one(b, a.number == b.number))", "a port is listed twice");
  field(&Self::app_protocol, "What every port speaks: HTTP/1.1, or HTTP/2 without TLS.")
      .defaulted()
      .one_of({"http", "kubernetes.io/h2c"});
  field(&Self::endpoint_picker_ref,
        "Whom a Gateway API gateway asks for an endpoint. Drover's own gateway needs none.");
}

void ParentRef::describe(kube::Fields<ParentRef>& field) {
  field(&ParentRef::group, "The parent's API group.")
      .defaulted()
      .length(0, 253)
      .pattern(patterns::api_group);
  field(&ParentRef::kind, "The parent's kind.").defaulted().length(1, 63).pattern(patterns::kind);
  field(&ParentRef::name, "The parent's name.").required().length(1, 253);
  field(&ParentRef::ns, "The parent's namespace, if it is not the pool's.")
      .named("namespace")
      .length(1, 63)
      .pattern(patterns::dns_label);
}

void ParentStatus::describe(kube::Fields<ParentStatus>& field) {
  field(&ParentStatus::parent_ref, "The gateway that this entry is about.").required();
  field(&ParentStatus::controller_name, "The controller that wrote this entry, as domain/path.")
      .length(1, 253)
      .pattern("^[a-z0-9]((-*|[.])[a-z0-9])*/[-A-Za-z0-9/._~%!$&'()*+,;=:]+$");
  field(&ParentStatus::conditions,
        "Accepted, ResolvedRefs and Exported, as that gateway sees them.")
      .size(0, 8)
      .keyed_by({"type"});
}

void InferencePoolStatus::describe(kube::Fields<InferencePoolStatus>& field) {
  field(&InferencePoolStatus::parents, "One entry for each gateway whose routes use the pool.")
      .size(0, 32)
      .atomic();
}

void InferencePool::describe(kube::Fields<InferencePool>& field) {
  field.whole().doc("A set of model-server pods that share traffic.");
  field(&InferencePool::spec, "Which pods, and how to reach them.").required();
  field(&InferencePool::status, "Written by the controllers of Gateway API gateways.");
}

boost::json::value InferencePool::crd() {
  // The API server takes a CRD in a k8s.io group only with the first annotation.
  return kube::make_crd<InferencePool>({
      .short_names = {"infpool"},
      .annotations =
          {{"api-approved.kubernetes.io",
            "https://github.com/kubernetes-sigs/gateway-api-inference-extension/pull/1173"},
           {"inference.networking.k8s.io/bundle-version", "v1.6.0"}},
      .columns = {{"Selector", "string", ".spec.selector.matchLabels", "The pods' labels."},
                  {"Port", "integer", ".spec.targetPorts[0].number", "The first target port."},
                  {"Picker", "string", ".spec.endpointPickerRef.name", "The endpoint picker."}},
  });
}

bool selects(const InferencePool& pool, const kube::ObjectMeta& pod) {
  const kube::Labels& wanted = pool.spec.selector.match_labels;
  return pod.ns == pool.metadata.ns && !wanted.empty() && kube::has_labels(pod.labels, wanted);
}

}  // namespace drover::api
